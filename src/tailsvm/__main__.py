"""`python -m tailsvm` is the `tailsvm` command."""

from tailsvm._cli import main

if __name__ == "__main__":
    main()
