"""Writes the tutorial's three tables of made-up customers to the current folder."""

import csv
import math
import random

random.seed(0)


def customer(number: int, price_rise: float) -> dict[str, object]:
    plan = random.choice(["basic", "plus", "family"])
    months, support_calls = random.randint(1, 72), int(random.expovariate(0.7))
    bill = round(random.gauss({"basic": 20, "plus": 40, "family": 65}[plan], 6) * price_rise, 2)
    log_odds = -1.5 + 0.7 * support_calls - 0.05 * months + 0.02 * bill + (plan == "basic")
    churned = "yes" if random.random() < 1 / (1 + math.exp(-log_odds)) else "no"
    return {
        "customer_id": number,
        "plan": plan,
        "months": months,
        "support_calls": support_calls,
        "monthly_bill": bill,
        "churned": churned,
    }


def write(name: str, numbers: range, has_target: bool = True, price_rise: float = 1) -> None:
    rows = [customer(number, price_rise) for number in numbers]
    columns = [column for column in rows[0] if has_target or column != "churned"]
    with open(name, "w", newline="") as file:
        writer = csv.DictWriter(file, columns, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)


write("customers.csv", range(1, 5001))
write("new_customers.csv", range(5001, 5501), has_target=False)
write("next_month.csv", range(5501, 7501), price_rise=1.3)
