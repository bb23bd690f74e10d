import numpy as np
import pytest
from scipy import stats
from sklearn.feature_selection import f_classif
from sklearn.linear_model import Ridge

from exprmap.core.stats.linear import Model, regressors
from exprmap.core.stats.ridge import coordinates, fit_ridge
from exprmap.core.stats.wrong_labels import ANOTHER_CLASS, _marker_weights, _Trial, judge_labels


@pytest.mark.parametrize("n_features", [5, 80])
def test_held_out_scores_equal_refitting(n_features):
    rng, labels = np.random.default_rng(0), np.arange(24) // 8
    x, new = rng.normal(size=(24, n_features)) + labels[:, None], rng.normal(size=(4, n_features))
    z, new_z = coordinates(x, labels, new)
    model, targets = fit_ridge(z, labels), regressors(labels)
    peer = Ridge(model.penalty * x.var(axis=0).sum())
    np.testing.assert_allclose(model.scores(new_z), peer.fit(x, targets).predict(new), atol=1e-8)
    for out in np.eye(24, dtype=bool):
        expected = peer.fit(x[~out], targets[~out]).predict(x[out])
        np.testing.assert_allclose(model.held_out[out], expected, atol=1e-8)


def test_the_p_value_is_a_t_test_times_the_choices():
    truth, given = np.array([0, 0, 0, 1, 1, 1]), np.array([0, 0, 1, 0, 1, 1])
    score = truth + np.random.default_rng(0).normal(0, 0.1, 6)
    trial = _Trial.of(np.c_[1 - score, score], given, np.arange(6), truth != given)
    assert trial.chance[0, 1] == pytest.approx(15 * stats.ttest_ind(score[:3], score[3:]).pvalue)


def test_the_search_keeps_its_false_alarm_rate():
    """One strong gradient, unrelated to the labels, is the hardest null: any gap looks real."""
    rng, labels, n_alarms = np.random.default_rng(0), np.arange(6) // 3, 0
    for _ in range(60):
        x = np.outer(rng.normal(size=6), rng.normal(size=20)) + rng.normal(0, 0.2, (6, 20))
        n_alarms += ANOTHER_CLASS in judge_labels(x, labels, units=np.arange(6)).verdict
    assert n_alarms <= 2


def test_a_batch_that_goes_with_the_label_makes_no_markers():
    rng, labels = np.random.default_rng(0), np.arange(40) // 20
    batch = np.where(np.arange(40) % 5, labels, 1 - labels)
    x = rng.normal(size=(40, 200)) + np.outer(batch, np.arange(200) < 100) * 5
    assert f_classif(x, labels)[0][:100].min() > 5
    others = Model(np.empty((40, 0)), batch)
    weights = _marker_weights(x, regressors(labels), others, np.arange(40))
    assert weights[:100].mean() == pytest.approx(weights[100:].mean(), rel=0.3)
