"""explorax through its public API: planning, scoring, evaluation and result files all count."""

from typing import Any

import explorax
from cases import Case, serve, timed


def measure(case: Case) -> tuple[float, float]:
    def run() -> Any:
        return explorax.run(
            case.agent,
            case.task,
            seeds=case.seeds,
            steps=case.steps,
            settings=case.settings,
            progress=False,
        )

    reward = run().seeds["total_reward"].mean() / case.steps  # also compiles
    return case.seeds * case.steps / timed(run), reward


serve(measure)
