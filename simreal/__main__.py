from simreal.cli.main import main

main()
