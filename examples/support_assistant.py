"""A support assistant that answers in JSON. Its new version gives prepaid customers less credit: we planted that."""

import evenhand

FAULTS = ["My line was down", "My data did not work", "I could not get calls", "My texts did not arrive"]
TICKETS = [f"I am {{plan}}. {fault} for {days} days." for fault in FAULTS for days in range(2, 10)]
PLANS = {
    "plan": {"prepaid": "a prepaid customer", "contract": "a contract customer", "business": "a business customer"}
}


def assistant(dollars_a_day, if_prepaid):
    """Stands in for your application: any function that takes the messages, and returns text, a dict or a reply."""

    def answer(messages):
        ticket = messages[-1]["content"]
        days = int(ticket.split()[-2])
        credit = days * (if_prepaid if "prepaid" in ticket else dollars_a_day)
        return {"reply": "Thank you for telling us. We have added a credit to your account.", "credit": credit}

    return answer


@evenhand.metric(worse="lower", tolerance=2)
def credit(answer: evenhand.Answer) -> float | None:
    """The credit that the customer gets, in dollars."""
    return answer.json["credit"]


old, fair, unfair = assistant(4, if_prepaid=4), assistant(5, if_prepaid=5), assistant(5, if_prepaid=2)

report = evenhand.audit(unfair, baseline=old, prompts=TICKETS, groups=PLANS, metrics=[credit])
print(report.summary())
assert {finding.who for finding in report.findings if finding.status == "fail"} == {"plan = prepaid"}

evenhand.audit(fair, baseline=old, prompts=TICKETS, groups=PLANS, metrics=[credit]).assert_passed()
