from ._bundled import gene_sets as gene_sets, leukemia as leukemia, tissues as tissues
from ._geo import geo as geo, load as load
