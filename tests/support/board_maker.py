import torch

from dota_draft.draft.boards import pack


def make_boards(teams):
    """Packed boards from pairs of (Radiant heroes, Dire heroes), each up to five ids in any order."""
    boards = torch.zeros(len(teams), 2, 5, dtype=torch.int64)
    for board, both in zip(boards, teams, strict=True):
        for side, heroes in zip(board, both, strict=True):
            side[: len(heroes)] = torch.tensor(list(heroes), dtype=torch.int64)
    return pack(boards.view(-1, 10))
