"""The model behind the page, which may change while it is served."""

import time

from dota_draft.advisor.advising import Advisor
from dota_draft.advisor.choice import current_advisor, grounds_of_choice
from dota_draft.advisor.source import ModelNotice
from dota_draft.errors import UserError
from dota_draft.models.saved import load_model
from dota_draft.terminal import note


class Served:
    """The advisor behind the page: a fixed one or, if it `follows`, whichever model advises when a question comes."""

    def __init__(self, advisor: Advisor, follows: bool) -> None:
        self.trouble: list[str] = []  # why the home's advisor is not the one served
        self._follows = follows
        self._grounds: object = None
        self._serve(advisor)

    def _serve(self, advisor: Advisor) -> None:
        # So that a fault in the model shows at start-up, not in the middle of a draft.
        advisor.advise(party=True, pool=())
        self._advisor, self.loaded_at = advisor, time.time()

    def advisor(self) -> Advisor:
        if self._follows and (grounds := grounds_of_choice()) != self._grounds:
            self._grounds, self.trouble, before = grounds, [], self._advisor.source
            try:
                self._serve(Advisor(load_model(current_advisor())))
            except (UserError, OSError) as error:
                self.trouble = [f"The advisor has changed, but the earlier model still answers. {error}"]
            if self._advisor.source != before:
                note(f"The page now shows:\n{ModelNotice.of(self._advisor.model.card)}")
        return self._advisor
