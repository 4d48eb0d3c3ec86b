from toy import Toy

from rtsjax.runtime import devices
from rtsjax.training.level_pool import LevelPool


def test_the_pool_is_renewed_and_comes_back_the_same_after_a_resume():
    mesh = devices.mesh(2, 2)
    pool = LevelPool(Toy(), mesh, seed=3, size=4)
    pools = [pool.after(renewals) for renewals in range(7)]
    seen = [each["seed"].tolist() for each in pools]
    assert [len(set(seeds) - set(seen[0])) for seeds in seen] == [0, 1, 2, 3, 4, 4, 4]
    assert LevelPool(Toy(), mesh, 3, 4).after(6)["seed"].tolist() == seen[6]
    assert pool.after(5)["seed"].tolist() == seen[5]
    assert not set(LevelPool(Toy(), mesh, 4, 4).after(0)["seed"].tolist()) & set(seen[0])
