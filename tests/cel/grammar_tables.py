"""Derive the parser's tables from cel-python's grammar.

To write them again: python -m tests.cel.grammar_tables > policygate/cel/tables.json
"""

import json
from importlib.resources import files

from lark import Lark
from lark.parsers.lalr_analysis import Shift

ORIGIN = "LALR tables of cel-python's cel.lark (Apache-2.0), written by tests/cel/grammar_tables.py"


def derive_tables():
    grammar = files("celpy").joinpath("cel.lark").read_text(encoding="utf-8")
    lark = Lark(grammar, parser="lalr", start="expr", maybe_placeholders=False)
    table = lark.parser.parser._parse_table
    spellings = {t.name: t.pattern.value for t in lark.terminals if t.pattern.type == "str"}

    def spell(symbol):
        # Lark invents names for punctuation and repetition; the tables must not depend on them.
        return symbol.split("_star")[0] if "_star" in symbol else spellings.get(symbol, str(symbol))

    # Lark numbers its states differently on each run, so number them in order of discovery.
    order = [table.start_states["expr"]]
    states = []
    for state in order:
        actions = table.states[state]
        shifts = dict(sorted((spell(s), to) for s, (action, to) in actions.items() if action is Shift))
        order.extend(to for to in dict.fromkeys(shifts.values()) if to not in order)
        rules = {rule for action, rule in actions.values() if action is not Shift}
        assert len(rules) <= 1, "the parser reduces without looking ahead"
        reduction = next(([spell(rule.origin.name), len(rule.expansion)] for rule in rules), None)
        states.append([reduction, {symbol: order.index(to) for symbol, to in shifts.items()}])
    return {"origin": ORIGIN, "accept": order.index(table.end_states["expr"]), "states": states}


if __name__ == "__main__":
    tables = derive_tables()
    rows = ",\n".join(json.dumps(state, separators=(",", ":")) for state in tables["states"])
    print(f'{{"origin": "{ORIGIN}",\n"accept": {tables["accept"]},\n"states": [\n{rows}\n]}}')
