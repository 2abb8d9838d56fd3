"""A model as LaTeX for the `amsmath` package. SymPy prints the formulas."""

import unicodedata
from collections.abc import Sequence
from functools import cache

import sympy
from sympy.printing.latex import LatexPrinter, greek_letters_set

from dslc.dsl.syntax import tree as s
from dslc.dsl.syntax.signatures import arguments_by_name

OPERATORS = {
    "==": "=",
    "!=": r"\neq",
    "<=": r"\leq",
    ">=": r"\geq",
    "in": r"\in",
    "not in": r"\notin",
    "and": r"\wedge",
    "or": r"\vee",
    "|": r"\cup",
    "&": r"\cap",
    "%": r"\bmod",
    "*": r"\cdot",
    "@": r"\cdot",
}
FENCES = {
    "abs": (r"\left|", r"\right|"),
    "len": (r"\left|", r"\right|"),
    "pos": (r"\left(", r"\right)^{+}"),
    "neg": (r"\left(", r"\right)^{-}"),
    "norm1": (r"\left\|", r"\right\|_1"),
    "norm_inf": (r"\left\|", r"\right\|_\infty"),
    "sum_squares": (r"\left\|", r"\right\|_2^2"),
    "floor": (r"\left\lfloor", r"\right\rfloor"),
    "ceil": (r"\left\lceil", r"\right\rceil"),
    "sqrt": (r"\sqrt{", "}"),
}
ESCAPES = {mark: "\\" + mark for mark in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\^{}",
    "~": r"\~{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': "''",
}
LINE = r" \\" + "\n"


def escape(text: str) -> str:
    return "".join(ESCAPES.get(c, c if c.isprintable() else " ") for c in text)


def to_latex(tree: s.Tree) -> str:
    """One `align*` environment: the objective, the constraints, the variables' ranges and the definitions."""
    writer = _Writer(tree)
    objective = next(node for node in tree.statements if isinstance(node, s.Objective))
    rules = [writer.constraint(node) for node in tree.statements if isinstance(node, s.Constraint)]
    rules += [row for node in tree.declarations if node.keyword == "var" and (row := writer.variable(node))]
    named = [
        writer.definition(node) for node in tree.declarations if node.keyword in ("let", "set") and node.value
    ]
    rows = [
        rf"\text{{{'maximize' if objective.maximise else 'minimize'}}} \quad & {writer.tex(objective.body)}"
    ]
    for heading, group in (("subject to", rules), ("where", named)):
        rows += [
            (rf"\text{{{heading}}} \quad " if k == 0 else "") + f"& {row}" for k, row in enumerate(group)
        ]
    return f"\\begin{{align*}}\n{LINE.join(rows)}\n\\end{{align*}}"


def _name(name: str) -> str:
    letter = unicodedata.name(name[0], "").split() if len(name) == 1 else []
    if letter[:1] == ["GREEK"]:
        name = letter[-1].lower().replace("lamda", "lambda")
        name = name.title() if letter[1] == "CAPITAL" else name
    if name.lower() in greek_letters_set and name in (name.lower(), name.title()):
        return sympy.latex(sympy.Symbol(name))
    if name == "inf":
        return r"\infty"
    return name if len(name) == 1 and name.isascii() and name.isalpha() else rf"\textit{{{escape(name)}}}"


class _Writer:
    """Arithmetic becomes an unevaluated SymPy expression, and all else a symbol that prints as its LaTeX."""

    def __init__(self, tree: s.Tree) -> None:
        self.axes = {d.name.text: len(d.axes) for d in tree.declarations}
        self.sizes = {d.name.text for d in tree.declarations if d.keyword == "size"}
        self.symbols: dict[sympy.Symbol, str] = {}
        self.formula = cache(self._formula)  # callers look at a formula before they print it
        self.printer = LatexPrinter({"order": "none", "symbol_names": self.symbols, "mul_symbol": r" \, "})

    def symbol(self, latex: str) -> sympy.Symbol:
        symbol = sympy.Symbol(f"s{len(self.symbols)}", commutative=False)
        self.symbols[symbol] = latex
        return symbol

    def tex(self, node: s.Node) -> str:
        return self.printer.doprint(self.formula(node))

    def listed(self, nodes: Sequence[s.Node]) -> str:
        return ", ".join(map(self.tex, nodes))

    def tight(self, node: s.Node) -> str:
        """The node, in brackets unless it can carry a superscript as it is."""
        plain = isinstance(node, s.Name | s.Index | s.Display) or (
            isinstance(node, s.Literal) and "-" not in node.span.text
        )
        return self.tex(node) if plain else rf"\left({self.tex(node)}\right)"

    def _formula(self, node: s.Node) -> sympy.Expr:
        match node:
            case s.Literal(value=float() as value) if abs(value) < 1e15:
                return sympy.Integer(int(value)) if value.is_integer() else sympy.Float(value)
            case s.Unary(operator="-" | "+" as sign):
                return self._signed(sign, node.operand)
            case s.Arithmetic(operators=("+" | "-", *_)):
                return sympy.Add(*map(self._signed, ("+", *node.operators), node.operands), evaluate=False)
            case s.Arithmetic(operators=operators) if set(operators) <= {"*", "@"}:
                return sympy.Mul(*map(self._factor, node.operands, (*operators, "")), evaluate=False)
        return self.symbol(self._text(node))

    def _signed(self, sign: str, node: s.Node) -> sympy.Expr:
        formula = self.formula(node)
        if sign == "+":
            return formula
        if formula.is_Add or formula.could_extract_minus_sign():
            formula = self.symbol(self.tight(node))
        return (
            -formula
            if formula.is_Number
            else sympy.Mul(-1, self.symbol(self.printer.doprint(formula)), evaluate=False)
        )

    def _factor(self, node: s.Node, following: str) -> sympy.Expr:
        if (
            following == "@"
            and not (isinstance(node, s.Unary) and node.operator == ".T")
            and self.axes.get(node.span.text) != 2
        ):
            return self.symbol(rf"{self.tight(node)}^{{\top}}")
        formula = self.formula(node)
        open_ended = following and isinstance(node, s.Call) and node.function in ("sum", "min", "max")
        grouped = open_ended or formula.is_Mul or formula.could_extract_minus_sign()
        return self.symbol(self.tight(node)) if grouped else formula

    def _text(self, node: s.Node) -> str:
        match node:
            case s.Name(text=name):
                return _name(name)
            case s.Literal(value=value):
                return (
                    rf"\text{{{escape(value)}}}"
                    if isinstance(value, str)
                    else sympy.latex(sympy.Float(value))
                )
            case s.Unary(operator=operator, operand=operand):
                return (
                    rf"{self.tight(operand)}^{{\top}}" if operator == ".T" else rf"\neg {self.tight(operand)}"
                )
            case s.Arithmetic(operands=(base, exponent), operators=("**",)):
                return f"{{{self.tight(base)}}}^{{{self.tex(exponent)}}}"
            case s.Comparison(operands=(member, source), operators=("in" | "not in" as operator,)):
                return f"{self.tex(member)} {OPERATORS[operator]} {self._collection(source)}"
            case s.Chain():
                return self._chain(node)
            case s.Conditional():
                then = rf"{self.tex(node.then)} & \text{{if }} {self.tex(node.condition)}"
                otherwise = rf"{self.tex(node.otherwise)} & \text{{otherwise}}"
                return rf"\begin{{cases}} {then} \\ {otherwise} \end{{cases}}"
            case s.Index(base=base, subscripts=subscripts):
                return f"{{{self.tight(base)}}}_{{{self.listed(subscripts)}}}"
            case s.Slice():
                parts = (node.start, node.stop, node.step) if node.step else (node.start, node.stop)
                return "{:}".join(self.tex(part) if part else "" for part in parts)
            case s.Call():
                return self._call(node)
            case s.Keyword(name=name, value=value):
                return f"{_name(name)} = {self.tex(value)}"
            case s.Table(keys=keys, values=values):
                return (
                    r"\{"
                    + ", ".join(rf"{self.tex(k)} \mapsto {self.tex(v)}" for k, v in zip(keys, values))
                    + r"\}"
                )
        opening, closing = (r"\{", r"\}") if isinstance(node, s.SetOf | s.SetBuilder) else "()"
        if isinstance(node, s.Comprehension):
            return rf"\left{opening}{self.tex(node.body)} : {', '.join(self._clauses(node))}\right{closing}"
        return rf"\left{opening}{self.listed(list(node.children()))}\right{closing}"

    def _chain(self, node: s.Chain) -> str:
        def show(operand: s.Node) -> str:
            binds_tighter = not isinstance(node, s.Arithmetic) and not isinstance(operand, s.Logic)
            return self.tex(operand) if binds_tighter else self.tight(operand)

        text = (self.tex if node.operators[0] in ("/", "//") else show)(node.operands[0])
        for operator, operand in zip(node.operators, node.operands[1:]):
            if operator in ("/", "//"):
                text = rf"\frac{{{text}}}{{{self.tex(operand)}}}"
                text = text if operator == "/" else f" {text} ".join(FENCES["floor"])
            else:
                text += f" {OPERATORS.get(operator, operator)} {show(operand)}"
        return text

    def _call(self, node: s.Call) -> str:
        name, arguments = node.function, [*node.arguments, *node.keywords]
        first = arguments[0]
        if name in ("sum", "min", "max") and len(arguments) == 1:
            if not isinstance(first, s.Comprehension):
                return rf"\{name} {self.tight(first)}"
            below = r" \\ ".join(self._clauses(first))
            body = self.tight(first.body) if self.formula(first.body).is_Add else self.tex(first.body)
            return rf"\{name}_{{\substack{{{below}}}}} {body}"
        if name == "quad_form":
            return rf"{{{self.tight(first)}}}^{{\top}} {self.tight(arguments[1])} \, {self.tight(first)}"
        if name == "norm" and "axis" not in (given := arguments_by_name(node)):
            return (
                rf"{{\left\| {self.tex(first)} \right\|_{{{self.tex(given['p']) if 'p' in given else 2}}}}}"
            )
        if name in FENCES and len(arguments) == 1:
            return f"{{{FENCES[name][0]} {self.tex(first)} {FENCES[name][1]}}}"
        return rf"\operatorname{{{escape(name)}}}\left({self.listed(arguments)}\right)"

    def _collection(self, node: s.Node) -> str:
        if isinstance(node, s.Call) and node.function == "range" and len(node.arguments) < 3:
            *start, stop = node.arguments
            return rf"\{{{self.listed(start) or 0}, \dots, {self._less_one(stop)}\}}"
        if (
            node.names
            and node.names <= self.sizes
            and len(s.factors(node)) == 1
            and not isinstance(node, s.Call | s.Display | s.Comprehension)
        ):
            return rf"\{{0, \dots, {self._less_one(node)}\}}"
        return r" \times ".join(map(self.tex, s.factors(node)))

    def _less_one(self, node: s.Node) -> str:
        terms = sympy.Add.make_args(self.formula(node))
        number = sum((term for term in terms if term.is_Number), sympy.Integer(-1))
        kept = [term for term in terms if not term.is_Number] + [number] * (number != 0)
        return self.printer.doprint(sympy.Add(*kept, evaluate=False))

    def _loop(self, loop: s.For) -> str:
        targets = self.listed(loop.targets)
        return rf"{f'({targets})' if len(loop.targets) > 1 else targets} \in {self._collection(loop.source)}"

    def _clauses(self, node: s.Comprehension) -> list[str]:
        return [*map(self._loop, node.loops), *map(self.tex, node.conditions)]

    def _for_all(self, clauses: list[str]) -> str:
        return r" && \forall\, " + r",\ ".join(clauses) if clauses else ""

    def constraint(self, node: s.Constraint) -> str:
        tag = rf" \tag{{{escape(node.name.text)}}}" if node.name else ""
        return self.tex(node.body) + self._for_all(self._clauses(node)) + tag

    def _declared(self, node: s.Declaration) -> tuple[str, str]:
        loops = [axis for axis in node.axes if axis.targets]
        indices = self.listed([target for loop in loops for target in loop.targets])
        name = _name(node.name.text)
        return f"{{{name}}}_{{{indices}}}" if indices else name, self._for_all(list(map(self._loop, loops)))

    def variable(self, node: s.Declaration) -> str:
        name, quantifier = self._declared(node)
        parts = []
        if node.lower and node.upper:
            parts.append(rf"{self.tex(node.lower)} \leq {name} \leq {self.tex(node.upper)}")
        elif bound := node.lower or node.upper:
            parts.append(f"{name} {OPERATORS['>=' if node.lower else '<=']} {self.tex(bound)}")
        if node.kind:
            parts.append(rf"{name} \text{{ {node.kind}}}")
        return r",\ ".join(parts) + quantifier if parts else ""

    def definition(self, node: s.Declaration) -> str:
        assert node.value
        name, quantifier = self._declared(node)
        return f"{name} = {(self._collection if node.keyword == 'set' else self.tex)(node.value)}{quantifier}"
