"""Colours for Python that holds CUDA in a string, as a project does."""

from typing import ClassVar

from pygments.lexer import bygroups, inherit, using
from pygments.lexers import CudaLexer, PythonLexer
from pygments.token import String

_CUDA_STRING = r'(?s)(r?""")((?:(?!""").)*__global__.*?)(""")'


class PythonWithCuda(PythonLexer):
    tokens: ClassVar = {
        "root": [(_CUDA_STRING, bygroups(String, using(CudaLexer), String)), inherit]
    }
