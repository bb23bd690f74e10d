from ._analysis import analyze as analyze
from ._content import findings as findings
from .writing import save as save, write as write
