"""A loopback stand-in for a Slack incoming webhook, with the replies that Slack documents."""

import pytest
from stand_in import Refusal, StandIn

PATH = "/services/T000/B000/webhook-secret-0123"


class Slack(StandIn):
    def __init__(self):
        self.messages = []
        super().__init__()
        self.webhook = self.url + PATH

    def answer(self, request):
        try:
            self.raise_planned_refusal(request)
        except Refusal as refusal:
            return refusal.status, refusal.message.encode(), refusal.headers
        if request.path != PATH:
            return 404, b"channel_not_found", {}
        self.messages.append(request.body["text"])
        return 200, b"ok", {}


@pytest.fixture
def slack():
    with Slack() as server:
        yield server
