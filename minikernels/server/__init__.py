"""A server with OpenAI's API, over one `Scheduler`.

As in vLLM, it has two processes. This one steps the scheduler (`engine.py`), and a
second speaks HTTP (`app.py`). A GPU's step leaves Python too little time to do both.
"""

from .messages import Settings
from .processes import Server, listen

__all__ = ["Server", "Settings", "listen"]
