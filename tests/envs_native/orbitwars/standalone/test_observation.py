from types import SimpleNamespace

from envs_native.orbitwars.standalone.observation import parse


def test_a_missing_step_is_told_from_the_orbits(episode):
    seen = [SimpleNamespace(**step[1]["observation"]) for step in episode.steps]
    assert not hasattr(seen[5], "step")
    assert [parse(one).step for one in seen] == list(range(len(seen)))


def test_past_the_capacity_the_smallest_fleets_are_only_counted(episode):
    fleets = [[n, 1, 20.0, 20.0, 0.0, 0, n] for n in range(1, 1027)]
    parsed = parse(episode.steps[0][0]["observation"] | {"fleets": fleets})
    assert sorted(parsed.cargo[:, 1]) == list(range(3, 1027))
    assert parsed.flying.tolist() == [0, 1026 * 1027 // 2, 0, 0]
