from torchhound.cli.main import main

main()
