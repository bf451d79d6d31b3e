from wholecut.cli.app import main

main()
