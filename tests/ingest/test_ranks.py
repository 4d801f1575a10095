import pytest

from dota_draft.draft.ranks import MEDALS, read_bracket
from dota_draft.errors import UserError


@pytest.mark.parametrize(
    ("medal", "spellings"),
    [
        ("legend", [54, "54.0", "54,5", " Legend ", "leg", "legend 4", "LEGEND_4", "Legend IV", "Legend [4]"]),
        ("divine", [75, 80, "Immortal"]),
    ],
)
def test_a_rank_is_read_however_it_is_written(medal, spellings):
    assert {MEDALS[read_bracket(rank)] for rank in spellings} == {medal}


def test_no_rank_is_none_and_a_mistake_is_refused():
    assert {read_bracket(rank) for rank in (None, "", "any", 0)} == {None}
    for rank in ("a", 5, 86, "legend 9", "legned"):
        with pytest.raises(UserError, match=f"Unknown rank '{rank}'"):
            read_bracket(rank)
