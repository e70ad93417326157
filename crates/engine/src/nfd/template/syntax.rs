//! A parsed template. Chains of `else if`, pipelines and fields are lists, so only real nesting needs stack.

use super::arguments::Function;
use super::value::Value;

/// Each name has a number, which is quicker to compare.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Variable(pub usize);

impl Variable {
    /// `$`.
    pub const ROOT: Self = Self(0);
}

pub type Block = Box<[Node]>;

pub enum Node {
    Text(Box<str>),
    Action(Pipeline),
    /// `if` or `with`, and each `else if` or `else with`.
    Choice {
        branches: Box<[Branch]>,
        otherwise: Block,
    },
    Range {
        over: Pipeline,
        body: Block,
        otherwise: Block,
    },
    Template {
        name: Box<str>,
        argument: Option<Pipeline>,
    },
    /// `$list = append $list ITEM`. To copy the list for each device would take quadratic time.
    Append {
        list: Variable,
        item: Operand,
    },
    Break,
    Continue,
}

pub struct Branch {
    pub condition: Pipeline,
    /// True for `with`.
    pub sets_dot: bool,
    pub body: Block,
}

pub struct Pipeline {
    /// Those that get its value.
    pub variables: Box<[Variable]>,
    /// True for `=`, and false for `:=`.
    pub is_assignment: bool,
    pub commands: Box<[Command]>,
}

pub struct Command {
    pub first: Operand,
    pub arguments: Box<[Operand]>,
}

pub struct Operand {
    pub term: Term,
    pub fields: Box<[Box<str>]>,
}

pub enum Term {
    Dot,
    Constant(Value),
    Variable(Variable),
    Function {
        name: &'static str,
        function: Function,
    },
    /// `and` stops at the first argument that is false, and `or` at the first that is true.
    Logic {
        stops_at: bool,
    },
    Parentheses(Box<Pipeline>),
}
