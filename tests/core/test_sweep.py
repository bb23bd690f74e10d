import numpy as np
import pytest

from exprmap.core.embedding.hulls import score_sweep, valid_maps
from exprmap.tl._maps import _sgi_components, _sgi_perplexity, _ssp_perplexities

RING = np.column_stack([np.cos(np.arange(24) * np.pi / 12), np.sin(np.arange(24) * np.pi / 12)])
STRAY = np.vstack([RING[:-1], [40, 0]])
LINE = np.outer(np.arange(24.0), [1, 2])


def test_default_grids_are_cut_to_the_data():
    assert _ssp_perplexities(120) == list(range(3, 31))
    assert _ssp_perplexities(20) == list(range(3, 19))
    assert _ssp_perplexities(4) == [2]
    assert _sgi_components(60) == list(range(3, 61))
    assert [_sgi_perplexity(200, n) for n in (107, 500)] == [107, 198]
    assert _sgi_components(2) == [2]


@pytest.mark.parametrize("maximum", [67, 68, 120, 1641])
def test_long_component_grids_are_thinned_above_30(maximum):
    grid = _sgi_components(maximum)
    assert len(set(grid)) == len(grid) == 64
    assert grid[:28] == list(range(3, 31))
    assert grid[-1] == maximum


def test_a_stray_point_invalidates_only_beside_a_tidy_map():
    assert valid_maps([RING, STRAY, LINE, RING * np.nan]).tolist() == [True, False, False, False]
    assert valid_maps([STRAY, LINE]).tolist() == [True, False]


def test_the_lowest_a_value_loses_if_it_is_invalid():
    codes = np.append(np.arange(23) // 8, -1)
    quality = {"neighbor_recall": [0.5, 0.9], "trustworthiness": [0.5, 0.9]}
    scores = score_sweep([RING, STRAY], quality, codes, "a_value")
    assert scores["a_value"][1] < scores["a_value"][0]
    assert scores["chosen"].tolist() == [True, False]


def test_only_collapsed_maps_is_an_error():
    with pytest.raises(ValueError, match="collapsed"):
        score_sweep([LINE], {}, None, "trustworthiness")
