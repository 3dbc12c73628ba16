from explorax.cli import main

main()
