from stockade.frontends.cli import main

main()
