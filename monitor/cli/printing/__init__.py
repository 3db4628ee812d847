"""What `monitor train` and `monitor evaluate` say in the terminal."""

from monitor.cli.printing.evaluation import print_evaluation
from monitor.cli.printing.training import print_training

__all__ = ["print_evaluation", "print_training"]
