from fairpipe.cli import main

main()
