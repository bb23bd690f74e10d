from ._formats.genepattern import read_gmt as read_gmt
from ._formats.seltag import read_selection as read_selection, write_selection as write_selection
from ._read import read as read
from ._text.writing import write_table as write_table
from ._write import write as write
