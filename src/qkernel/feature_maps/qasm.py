"""OpenQASM 3 feature maps, as people, Qiskit and Braket write them.

Qiskit's importer binds a gate's arguments in alphabetical order, and knows only + − × ÷. So the
angles are worked out here. It gets a program in which each angle is a numbered input and each
call of a defined gate has a definition of its own, and the angles are put in afterwards.
"""

import math
import operator
import re
from dataclasses import dataclass, field, replace
from typing import Any

import openqasm3
from openqasm3 import ast
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterExpression
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit_qasm3_import import convert

from qkernel.errors import InputError
from qkernel.feature_maps.circuits import natural_key

# Braket's own gates, by the matrices in its documentation.
_BRAKET_GATES = """
gate i a { id a; }
gate si a { sdg a; }
gate ti a { tdg a; }
gate v a { sx a; }
gate vi a { inv @ sx a; }
gate cv a, b { ctrl @ sx a, b; }
gate cnot a, b { cx a, b; }
gate ccnot a, b, c { ccx a, b, c; }
gate iswap a, b { s a; s b; cz a, b; swap a, b; }
gate phaseshift(θ) a { p(θ) a; }
gate cphaseshift(θ) a, b { cp(θ) a, b; }
gate cphaseshift00(θ) a, b { x a; x b; cp(θ) a, b; x a; x b; }
gate cphaseshift01(θ) a, b { x a; cp(θ) a, b; x a; }
gate cphaseshift10(θ) a, b { x b; cp(θ) a, b; x b; }
gate pswap(θ) a, b { cx a, b; p(θ) b; cx a, b; swap a, b; }
gate prx(θ, φ) a { rz(-φ) a; rx(θ) a; rz(φ) a; }
gate zz(θ) a, b { cx a, b; rz(θ) b; cx a, b; }
gate xx(θ) a, b { h a; h b; zz(θ) a, b; h a; h b; }
gate yy(θ) a, b { sx a; sx b; zz(θ) a, b; vi a; vi b; }
gate xy(θ) a, b { xx(-θ / 2) a, b; yy(-θ / 2) a, b; }
"""
_CONSTANTS = {"pi": math.pi, "π": math.pi, "tau": math.tau, "τ": math.tau}
_CONSTANTS |= {"euler": math.e, "ℇ": math.e}
_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_OPERATORS |= {"**": operator.pow}
# By OpenQASM's names and by those that Qiskit writes, the methods of a `ParameterExpression`.
_METHODS = {name: name for name in ["sin", "cos", "tan", "exp", "log", "abs", "sign"]}
_METHODS |= {name: name for name in ["arcsin", "arccos", "arctan"]}
_METHODS |= {"asin": "arcsin", "acos": "arccos", "atan": "arctan", "conj": "conjugate"}
_REFUSED = {ast.ForInLoop: "for", ast.WhileLoop: "while", ast.BranchingStatement: "if"}
_REFUSED |= {ast.ConstantDeclaration: "const int"}
# Qiskit writes its `GlobalPhaseGate` as a gate on no qubit, which is not valid. No kernel sees it.
_GLOBAL_PHASE = re.compile(r"gate global_phase\w*\(\w+\) \{\s*\}|\bglobal_phase\w*\([^;]*\) ;")
_STANDARD_NAMES = set(get_standard_gate_name_mapping())
_MOST_ANGLES = 1_000_000

Scope = dict[str, Any]
"""The number or expression that each name stands for."""


def parse_qasm(text: str) -> QuantumCircuit:
    """The circuit, with a parameter for each `input`."""
    statements = openqasm3.parse(_GLOBAL_PHASE.sub("", text)).statements
    declared = [s.identifier.name for s in statements if isinstance(s, ast.IODeclaration)]
    inputs = dict(zip(declared, map(Parameter, _ordered_names(declared)), strict=True))
    rewriter = _Rewriter(inputs, _CONSTANTS | inputs)
    if not any(isinstance(statement, ast.Include) for statement in statements):
        statements = openqasm3.parse(_BRAKET_GATES).statements + statements
    body = rewriter.rewrite(statements, rewriter.globals)

    header: list[ast.Statement] = [ast.Include("stdgates.inc")]
    for name in rewriter.angles:
        header.append(ast.IODeclaration(ast.IOKeyword.input, ast.FloatType(), ast.Identifier(name)))
    try:
        circuit = convert(ast.Program([*header, *rewriter.definitions, *body]))
    except TypeError as error:  # it takes most powers through a matrix, which needs numbers
        if "unbound parameters" not in str(error):
            raise
        raise InputError("'pow' is not supported on this gate with an input as angle") from error
    circuit.assign_parameters(rewriter.angles, inplace=True)
    for unused in set(inputs.values()) - set(circuit.parameters):  # it still takes a column
        circuit.global_phase += unused - unused
    return circuit


@dataclass
class _Rewriter:
    inputs: dict[str, Parameter]
    globals: Scope
    gates: dict[str, ast.QuantumGateDefinition] = field(default_factory=dict)
    first_arguments: dict[str, list[Any]] = field(default_factory=dict)
    angles: dict[str, ParameterExpression] = field(default_factory=dict)
    """What each numbered input stands for."""
    definitions: list[ast.QuantumGateDefinition] = field(default_factory=list)
    """One for each call of a defined gate."""

    def rewrite(self, statements: list[Any], scope: Scope) -> list[ast.Statement]:
        """The statements that the importer is to see."""
        kept: list[ast.Statement] = []
        for statement in statements:
            match statement:
                case ast.QuantumGate():
                    kept.append(self._call(statement, scope))
                    kept[-1].span = statement.span  # for the line in the importer's messages
                case ast.QuantumPhase():
                    angle = self._placeholder(_evaluate(statement.argument, scope))
                    kept.append(replace(statement, argument=angle))
                case ast.QuantumGateDefinition():
                    self.gates[statement.name.name] = statement
                case ast.ConstantDeclaration(type=ast.FloatType() | ast.AngleType()):
                    value = _evaluate(statement.init_expression, scope)
                    scope[statement.identifier.name] = 1.0 * value  # also if written as 1
                case ast.IODeclaration(ast.IOKeyword.input, ast.FloatType() | ast.AngleType()):
                    pass
                case ast.Include("stdgates.inc"):
                    pass
                case ast.Pragma():
                    if not re.match(r"\s*braket\s+result\b", statement.command):
                        raise InputError(f"'#pragma {statement.command}' is not supported")
                case _ if type(statement) in _REFUSED:
                    raise InputError(f"'{_REFUSED[type(statement)]}' is not supported")
                case _:
                    kept.append(statement)
        return kept

    def _call(self, call: ast.QuantumGate, scope: Scope) -> ast.QuantumGate:
        arguments = [_evaluate(argument, scope) for argument in call.arguments]
        definition = self.gates.get(call.name.name)
        if definition is None:
            return replace(call, arguments=list(map(self._placeholder, arguments)))

        n_before = len(self.angles)
        body = self.rewrite(definition.body, self.globals | self._bind(definition, arguments))
        angles = [ast.Identifier(name) for name in list(self.angles)[n_before:]]
        name = ast.Identifier(f"__gate{len(self.definitions)}")
        self.definitions.append(ast.QuantumGateDefinition(name, angles, definition.qubits, body))
        return replace(call, name=name, arguments=angles)

    def _bind(self, definition: ast.QuantumGateDefinition, arguments: list[Any]) -> Scope:
        gate = definition.name.name
        names = [argument.name for argument in definition.arguments]
        if len(arguments) != len(names):
            raise InputError(f"gate '{gate}' takes {len(names)} argument(s), got {len(arguments)}")
        # Qiskit writes a gate that is not a standard one for a single call, with the circuit's
        # inputs in the body. It then passes 2·x for x, say, which would count the 2 twice.
        is_exported = any(qubit.name == "_gate_q_0" for qubit in definition.qubits)
        is_generic = _unescaped(gate.split("_o")[0]) in _STANDARD_NAMES and "p0" in names
        is_only_call = self.first_arguments.setdefault(gate, arguments) == arguments
        by_first_name = {_unescaped(name): value for name, value in self.inputs.items()}
        meant = [self.inputs.get(name, by_first_name.get(_unescaped(name))) for name in names]
        passed = {parameter for value in arguments for parameter in _parameters(value)}
        if is_exported and not is_generic and is_only_call and set(meant) == passed:
            arguments = meant
        return dict(zip(names, arguments, strict=True))

    def _placeholder(self, angle: Any) -> ast.Expression:
        if isinstance(angle, complex):
            raise InputError("an angle holds the root of a negative number")
        if not _parameters(angle):
            return ast.FloatLiteral(float(angle))
        if len(self.angles) == _MOST_ANGLES:
            raise InputError(f"it has more than {_MOST_ANGLES:,} angles")
        name = f"__angle{len(self.angles):07}"  # alphabetical order is then the order of the call
        self.angles[name] = angle
        return ast.Identifier(name)


def _evaluate(node: ast.Expression, scope: Scope) -> Any:
    """A number, or a `ParameterExpression` of the inputs."""
    match node:
        case ast.IntegerLiteral() | ast.FloatLiteral():
            return node.value
        case ast.Identifier(name):
            if name not in scope:
                raise InputError(f"'{name}' is neither an input nor a constant")
            return scope[name]
        case ast.UnaryExpression() if node.op.name == "-":
            return -_evaluate(node.expression, scope)
        case ast.BinaryExpression() if node.op.name in _OPERATORS:
            left = _evaluate(node.lhs, scope)
            right = _evaluate(node.rhs, scope)
            if node.op.name == "/" and type(left) is type(right) is int and left % right:
                raise InputError(f"{left}/{right} divides whole numbers; write {left}.0/{right}")
            return _OPERATORS[node.op.name](left, right)
        case ast.FunctionCall(ast.Identifier("sqrt"), [argument]):
            return _evaluate(argument, scope) ** 0.5
        case ast.FunctionCall(ast.Identifier(name), [argument]) if name in _METHODS:
            value = _evaluate(argument, scope)
            if not isinstance(value, ParameterExpression):
                number = Parameter("number")
                value = number.assign(number, float(value))
            return getattr(value, _METHODS[name])()
    raise InputError(f"the expression '{openqasm3.dumps(node)}' is not supported")


def _parameters(value: Any) -> set[Parameter]:
    return getattr(value, "parameters", set())


def _unescaped(name: str) -> str:
    """Qiskit writes `x[3]` as `_x_3_`, and numbers a name that a gate has, as in `x_0`."""
    element = re.fullmatch(r"_(.+)_(\d+)_", name)
    if element:
        return f"{element[1]}[{element[2]}]"
    stem = re.sub(r"_\d+$", "", name)
    return stem if stem in _STANDARD_NAMES else name


def _ordered_names(names: list[str]) -> list[str]:
    """The names before escaping, where that changes which column feeds which input."""
    originals = {name: _unescaped(name) for name in names}
    as_written = sorted(names, key=natural_key)
    as_meant = sorted(names, key=lambda name: natural_key(originals[name]))
    if as_written == as_meant or len(set(originals.values())) < len(names):
        return names
    return list(originals.values())
