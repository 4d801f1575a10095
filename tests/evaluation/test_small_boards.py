import torch

from dota_draft.draft.boards import pack
from dota_draft.draft.ranks import BRACKETS
from dota_draft.evaluation.small_boards import SmallBoards


def test_it_answers_as_the_scorer_does_and_asks_for_each_small_board_once():
    asked = []

    def plain(boards, bracket):
        return (boards * torch.arange(1, 11) + bracket[:, None]).sum(1).float()

    def recording(boards, bracket):
        asked.extend(map(tuple, torch.column_stack([boards, bracket]).tolist()))
        return plain(boards, bracket)

    torch.manual_seed(0)
    lineups = torch.rand(3000, 12).argsort(1)[:, :10] + 1
    boards, bracket = pack(lineups * (torch.rand(3000, 10) < 0.2)), torch.randint(BRACKETS, (3000,))
    remembering = SmallBoards(recording, 13)
    for rows in (slice(2000), slice(1000, None), slice(0)):
        assert torch.equal(remembering(boards[rows], bracket[rows]), plain(boards[rows], bracket[rows]))
    small = [board for board in asked if board[:10].count(0) >= 8]
    assert 500 < len(small) == len(set(small))
