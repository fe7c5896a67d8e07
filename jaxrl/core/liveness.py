"""Which parts of a traced computation its results depend on."""

from jax.extend.core import Jaxpr, JaxprEqn, Var


def live_parts(jaxpr: Jaxpr) -> tuple[list[JaxprEqn], set[Var]]:
    """The equations and variables that lead to an output or an effect. A nested call counts as one equation."""
    equations, variables = [], {output for output in jaxpr.outvars if isinstance(output, Var)}
    for equation in reversed(jaxpr.eqns):
        if equation.effects or variables.intersection(equation.outvars):
            equations.append(equation)
            variables.update(operand for operand in equation.invars if isinstance(operand, Var))
    return equations, variables
