"""`python -m myopolar.cli`."""

from myopolar.cli import main

main(prog_name="myopolar")
