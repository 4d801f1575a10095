import math

import numpy as np
import pytest

from dota_draft.errors import UserError, require


@pytest.mark.parametrize("value", [-0.1, 1, math.nan, math.inf, "0.5", None, False, [0.5]])
def test_a_setting_outside_its_range_is_named_with_the_range(value):
    with pytest.raises(UserError) as refused:
        require("arch.dropout", value, at_least=0, below=1)
    assert str(refused.value) == f"arch.dropout={value} must be a number, at least 0 and below 1."


def test_whole_numbers_and_infinity():
    require("width", np.int64(1), whole=True, at_least=1)
    require("clip", math.inf, above=0, at_most=math.inf)
    with pytest.raises(UserError, match=r"width=1\.5 must be a whole number"):
        require("width", 1.5, whole=True, at_least=1)
    with pytest.raises(UserError, match="lr=inf"):
        require("lr", math.inf, at_least=0)
