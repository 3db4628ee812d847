"""What `monitor train` and `monitor evaluate` say in the terminal."""

from offline.printing.evaluation import print_evaluation
from offline.printing.training import print_training

__all__ = ["print_evaluation", "print_training"]
