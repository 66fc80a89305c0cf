"""Random queries over the table `t` of `support.model`, each with only one right answer."""

import random
from typing import NamedTuple

from support.model import ROWS, WORDS

NUMBERS = {"age": 120, "label": 10, "position": ROWS // 3, "score": 100, "weight": 20, "stage": 22, "image_len": 60}
SCALARS = [*NUMBERS, "sample_id", "basename", "code", "flag", "word", "thumb_len"]
BLOBS = ["image", "thumb"]
COMPARISONS = ["=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM"]

# Where parts and row groups begin and end.
EDGES = [-1, 0, 8191, 8192, 8499, 8500, 8501, 9200, 9201, ROWS - 1, ROWS]


class Case(NamedTuple):
    text: str
    ordered: bool = False
    uses_bytes: bool = False
    # For an order that only the dataset promises, the plain table needs it spelled out.
    plain_text: str | None = None


class Generator(random.Random):
    def sample_id(self):
        return self.choice(EDGES) if self.random() < 0.5 else self.randrange(ROWS)

    def comparison(self, prefix):
        name = self.choice(list(NUMBERS))
        number = self.randrange(NUMBERS[name]) + self.choice([0, 0, 0, 0.5])
        text = self.choice([*WORDS, str(self.randrange(120)), "s85"])
        operator, negation = self.choice(COMPARISONS), self.choice(["", "NOT "])
        low = self.sample_id()
        return self.choice(
            [
                f"{prefix}{name} {operator} {number}",
                f"{number} {operator} {prefix}{name}",
                f"{prefix}{name} {negation}BETWEEN {number} AND {number + 3}",
                f"{prefix}{name} {negation}IN ({number}, {number + 1}, {self.choice([7, 7, 'NULL'])})",
                f"{prefix}{name} + 1 {operator} {prefix}{self.choice(list(NUMBERS))}",
                f"coalesce({prefix}{name}, 0) {operator} {number}",
                f"{prefix}sample_id {operator} {low}",
                f"{prefix}sample_id {operator} {low + 0.5}",
                f"{prefix}sample_id {negation}BETWEEN {low} AND {low + self.randrange(900)}",
                f"{prefix}sample_id {negation}IN ({', '.join(str(self.sample_id()) for _ in range(6))})",
                f"{prefix}{self.choice(['code', 'word', 'basename'])} {operator} '{text}'",
                f"{prefix}{self.choice(['code', 'word', 'basename'])} {negation}LIKE '{text[:2]}%'",
                f"{prefix}{self.choice(SCALARS)} IS {negation}NULL",
                f"{prefix}{self.choice(BLOBS)} IS {negation}NULL",
                f"{negation}{prefix}flag",
            ]
        )

    def condition(self, prefix="", depth=2):
        kind = self.choice(["plain", "plain", "AND", "OR", "OR", "NOT"]) if depth else "plain"
        if kind == "plain":
            return f"({self.comparison(prefix)})"
        if kind == "NOT":
            return f"(NOT {self.condition(prefix, depth - 1)})"
        return f"({self.condition(prefix, depth - 1)} {kind} {self.condition(prefix, depth - 1)})"

    def columns(self):
        names = self.sample(SCALARS, self.randrange(3)) + self.sample(BLOBS, self.choice([0, 1, 1, 2]))
        self.shuffle(names)
        return ", ".join(names) or "*"

    def sort_keys(self):
        names = self.sample([name for name in SCALARS if name != "sample_id"], self.randint(1, 2))
        return ", ".join(name + self.choice(["", " DESC", " NULLS FIRST", " DESC NULLS LAST"]) for name in names)

    def limit(self):
        return f"LIMIT {self.choice([1, 7, 100, 9000])} OFFSET {self.choice([0, 0, 0, 3, 700, 8190])}"

    def scan(self):
        text = f"SELECT {self.columns()} FROM t WHERE {self.condition()}"
        return Case(text, ordered=True, plain_text=f"{text} ORDER BY sample_id")

    def bare_limit(self):
        text, limit = f"SELECT {self.columns()} FROM t {self.choice(['', f'WHERE {self.condition()}'])}", self.limit()
        return Case(f"{text} {limit}", ordered=True, plain_text=f"{text} ORDER BY sample_id {limit}")

    def top(self):
        text, limit = (
            f"SELECT {self.columns()} FROM t WHERE {self.condition()} ORDER BY {self.sort_keys()}",
            self.limit(),
        )
        return Case(f"{text} {limit}", ordered=True, plain_text=f"{text}, sample_id {limit}")

    def nested(self):
        inner = f"SELECT * FROM t WHERE {self.condition()} ORDER BY {self.sort_keys()}, sample_id DESC LIMIT 500"
        return Case(f"SELECT {self.columns()} FROM ({inner}) WHERE {self.condition()}")

    def aggregate(self):
        name, other = self.choice(list(NUMBERS)), self.choice(SCALARS)
        totals = [f"sum({name})", f"min({other})", f"max({other})", f"count({other})", "count(*)", "count(thumb)"]
        totals = ", ".join(self.sample(totals, self.randint(1, 3)))
        source = self.choice(["t", f"t WHERE {self.condition()}"])
        key = self.choice(["label", "flag", "word", "code", "stage", "image IS NULL"])
        return Case(self.choice([f"SELECT {totals} FROM {source}", f"SELECT {key}, {totals} FROM {source} GROUP BY 1"]))

    def join(self):
        kind = self.choice(["INNER", "LEFT", "RIGHT", "FULL"])
        left, right = (f"(SELECT * FROM t WHERE {self.condition()})" for _ in range(2))
        key = self.choice(["sample_id", "sample_id + 1", "position", "age"])
        return Case(
            f"SELECT a.sample_id AS one, b.sample_id AS two, a.{self.choice(BLOBS)} AS x, b.{self.choice(BLOBS)} AS y "
            f"FROM {left} a {kind} JOIN {right} b ON a.sample_id = b.{key} "
            f"WHERE {self.condition('a.', 0)} OR {self.condition('b.', 0)} ORDER BY one, two LIMIT 200",
            ordered=True,
        )

    def subquery(self):
        test = self.choice(["sample_id IN", "position IN", "sample_id NOT IN"])
        inner = f"SELECT {self.choice(['sample_id', 'position', 'label'])} FROM t WHERE {self.condition()}"
        order = f"ORDER BY {self.sort_keys()}, sample_id LIMIT 50"
        return Case(f"SELECT {self.columns()} FROM t WHERE {test} ({inner}) {order}", ordered=True)

    def window(self):
        over = f"PARTITION BY {self.choice(['label', 'word', 'flag', 'stage'])} ORDER BY {self.sort_keys()}, sample_id"
        inner = f"SELECT *, row_number() OVER ({over}) AS n FROM t WHERE {self.condition()}"
        return Case(f"SELECT {self.columns()} FROM ({inner}) WHERE n <= {self.randint(1, 3)}")

    def union(self):
        arms = " UNION ALL ".join(
            f"SELECT sample_id * 3 + {arm} AS id, score, {self.choice(BLOBS)} AS data FROM t WHERE {self.condition()}"
            for arm in range(self.randint(2, 3))
        )
        return Case(f"SELECT id, data FROM ({arms}) ORDER BY score, id {self.limit()}", ordered=True)

    def on_bytes(self):
        name, source = self.choice(BLOBS), f"t WHERE {self.condition()}"
        texts = [
            f"SELECT {name}, count(*) FROM {source} GROUP BY 1 HAVING count(*) > 1",
            f"SELECT count(DISTINCT {name}), min({name}), sum(octet_length({name})) FROM {source}",
            f"SELECT {self.columns()} FROM {source} AND md5({name}) < '1'",
            f"SELECT {self.columns()} FROM {source} AND {name} = X''",
            f"SELECT {self.columns()} FROM {source} ORDER BY {name} DESC, sample_id LIMIT 20",
            f"SELECT md5({name}), coalesce(thumb, image) FROM {source} ORDER BY {self.sort_keys()}, sample_id LIMIT 20",
            f"SELECT CASE WHEN {self.condition()} THEN image ELSE thumb END FROM {source}",
        ]
        return Case(self.choice(texts), uses_bytes=True)


SHAPES = ["scan", "bare_limit", "top", "nested", "aggregate", "join", "subquery", "window", "union", "on_bytes"]


def generate(shape, seed):
    return getattr(Generator(f"{shape} {seed}"), shape)()
