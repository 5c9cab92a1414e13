"""Chat messages of the kinds that people send, for measuring speculation. A model wrote them."""

# Their answers mostly repeat the message.
COPYING = ("editing", "quoting")
PROSE = ("explaining", "writing", "advising")

_INVENTORY = '''\
```python
def restock(items, orders, threshold=5):
    """Returns the names of the items that have to be ordered again."""
    low = []
    for item in items:
        pending = sum(order.count for order in orders if order.name == item.name)
        if item.count + pending < threshold:
            low.append(item.name)
    low.sort()
    return low
```'''

_DEBOUNCE = """\
```javascript
function debounce(callback, delay) {
  var timer = null;
  return function () {
    var context = this;
    var args = arguments;
    if (timer !== null) {
      clearTimeout(timer);
    }
    timer = setTimeout(function () {
      timer = null;
      callback.apply(context, args);
    }, delay);
  };
}
```"""

_LETTER = """\
Dear Ms Okafor, thank you for you're letter of 3 March. We are sorry that the table arived with a \
broken leg, and that nobody answered when you phoned our shop. A new table will be delivered on \
Friday morning, and the driver will take the damaged one away. We have also refunded the cost of \
delivery to you're card. Please let us know if their is anything else that we can do."""

_SETTINGS = """\
{
  "name": "harbour-api",
  "port": 8080,
  "database": {"host": "db.internal", "user": "harbour", "pool_size": 10},
  "logging": {"level": "info", "file": "/var/log/harbour.log", "rotate_days": 14},
  "features": ["search", "exports", "webhooks"]
}"""

_LEASE = """\
1. The tenant pays the rent on the first day of each month.
2. The tenant may keep one cat or one small dog, provided that the landlord has agreed in writing, \
that the animal is never left alone for more than a day, and that the tenant pays for any damage \
that it does to the floors, the doors, the furniture or the shared garden behind the house.
3. The landlord repairs the heating within two days of being told of a fault."""

_BRIDGE = """\
The old stone bridge at Marlow Ford will close for six months from April, the council said on \
Tuesday. Engineers found deep cracks in two of its five arches after the winter floods. The work \
will cost 2.4 million pounds, half of which comes from a national fund. Cars will be sent over the \
bypass, adding about ten minutes to a journey, while a temporary footbridge will be built for \
walkers and cyclists. Shop owners on the east bank fear that they will lose their summer trade."""

_MEETING = """\
Ana: The release is blocked by the login bug on older phones.
Ben: I can fix it by Wednesday, but then the search page slips a week.
Ana: Login matters more. Chloe, can you tell the customers?
Chloe: Yes, today. I also need the new prices from finance before Friday.
Ben: And we still have no test phone for Android 9."""

PROMPTS: dict[str, list[str]] = {
    "explaining": [
        "Why does the Moon always show the same face to the Earth?",
        "Explain the difference between a process and a thread to a new programmer.",
        "What causes inflation, and how do central banks try to control it?",
    ],
    "writing": [
        "Write a short story about a lighthouse keeper who finds a message in a bottle.",
        "Write an email asking my landlord to repair a leaking kitchen tap.",
        "Write a poem of three stanzas about the first snow in a city.",
    ],
    "advising": [
        "I have two days in Lisbon and little money. What should I do?",
        "How should I train for my first 10 km run, starting from nothing?",
    ],
    "coding": [
        "Write a Python function that merges two sorted lists into one sorted list.",
        "Write a C function that reverses a singly linked list in place.",
        "Write an SQL query that lists the five customers who spent most in 2023, and explain it.",
    ],
    "reckoning": [
        "A train covers 180 km in 2 hours and then 120 km in 3 hours. Work out its average speed "
        "step by step.",
        "Solve 3x + 7 = 5x - 9, showing each step, and check the answer.",
    ],
    "summarising": [
        f"Summarise this report in three sentences.\n\n{_BRIDGE}",
        f"List the decisions and the open tasks from this meeting.\n\n{_MEETING}",
    ],
    "editing": [
        f"Rename the variable `low` to `scarce` and show the whole function.\n\n{_INVENTORY}",
        f"Replace `var` with `let` and show the whole function.\n\n{_DEBOUNCE}",
        f"Correct the spelling in this letter, and change nothing else.\n\n{_LETTER}",
        f"Change the port to 9090 and show the whole file.\n\n{_SETTINGS}",
    ],
    "quoting": [
        f"{_LEASE}\n\nQuote the clause about pets word for word.",
        f"{_BRIDGE}\n\nCopy out the first four sentences exactly as they stand.",
    ],
}
