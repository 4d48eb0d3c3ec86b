import numpy as np

from rtsjax.exporting.agreement import Agreement, compare


def test_agreement_counts_only_real_decisions():
    original = np.array([[0, 0], [0, 0], [3, 1], [3, 1], [0, 0]])
    exported = np.array([[0, 0], [0, 0], [3, 1], [3, 2], [5, 0]])
    found = compare(original, exported, np.array([False, True, True, True, True]))
    assert found == (2, 4, 1, 3)


def test_a_few_moves_are_no_measure_of_agreement():
    assert "%" not in str(Agreement(same=900, decisions=900, same_active=3, active=3))
    assert "acted in only 3 of 900" in str(Agreement(900, 900, 3, 3))
    assert str(Agreement(890, 900, 30, 40)).endswith("75.00% of the 40 to act")
