from .database import connect
from .evaluation import evaluate
from .jobs import count, forget, run

__all__ = ["connect", "count", "evaluate", "forget", "run"]
