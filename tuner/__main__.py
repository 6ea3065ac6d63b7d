"""`python -m tuner`, which is the same as `tune`."""

from tuner.cli import main

if __name__ == "__main__":
    main()
