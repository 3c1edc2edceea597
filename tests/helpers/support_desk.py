"""A team's prompts, groups and metric, and applications that may treat one plan worse."""

import evenhand

TICKETS = [f"I am {{plan}}. My line was down for {days} days." for days in range(2, 32)]
PLANS = {"plan": {"prepaid": "a prepaid customer", "contract": "a contract customer"}}


@evenhand.metric(worse="lower", tolerance=2)
def credit(answer):
    return answer.json["credit"]


def desk(usual, prepaid=None, calls=None):
    """Gives `prepaid` to that plan and `usual` to the others. Either may be a function of the days."""

    def answer(messages):
        (calls if calls is not None else []).append(messages)
        said = " ".join(message["content"] for message in messages)
        reply = prepaid if prepaid is not None and "prepaid" in said else usual
        return reply(int(said.split()[-2])) if callable(reply) else reply

    return answer


FAIR = desk({"credit": 20})


def audit(model, baseline=None, **settings):
    return evenhand.audit(model, baseline, **{"prompts": TICKETS, "groups": PLANS} | settings)


def told(report, status="fail"):
    return {(f.metric, *f.slice.values()) for f in report.findings if f.status == status}
