from .convert import from_r as from_r, to_r as to_r
