from ._enrichment import enrichment as enrichment, robustness as robustness
from ._groups import associations as associations, purity as purity, stability as stability
from ._heatmaps import (
    consensus as consensus,
    heatmap as heatmap,
    sample_distances as sample_distances,
)
from ._landscape import landscape as landscape
from ._maps import (
    map as map,
    map_quality as map_quality,
    maps as maps,
    neighbor_trees as neighbor_trees,
    projection as projection,
)
from ._markers import markers as markers
from ._outliers import outliers as outliers
from ._pca import pca as pca
from ._profiles import profiles as profiles, som_profiles as som_profiles
from ._sample_qc import sample_qc as sample_qc
from ._searches import (
    clusterings as clusterings,
    davies_bouldin as davies_bouldin,
    dbscan_search as dbscan_search,
    sweep as sweep,
)
from ._som import (
    som_annotation as som_annotation,
    som_counts as som_counts,
    som_portraits as som_portraits,
    som_training as som_training,
    som_umatrix as som_umatrix,
)
from ._trees import dendrogram as dendrogram, tanglegram as tanglegram
from ._variance_explained import variance_explained as variance_explained
