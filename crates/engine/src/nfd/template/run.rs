//! Runs a parsed template, and charges the budget for all that it does.

use std::sync::Arc;

use nodevouch_api::text::excerpt;

use super::arguments::{Arguments, Function, Patterns};
use super::budget::{Budget, Result, TemplateError, check_depth, check_string, failed};
use super::parser::Definitions;
use super::syntax::{Branch, Command, Node, Operand, Pipeline, Term, Variable};
use super::value::Value;
use super::writer::Writer;

/// Comparing this many variables' numbers takes a step.
const VARIABLES_IN_A_STEP: usize = 16;
/// A `String` or a `Vec` that grows may have room for this many times its contents.
const GROWTH: usize = 2;

pub fn run(definitions: &Definitions, dot: &Value, budget: &Budget) -> Result<String> {
    let (held, kept) = (budget.held.get(), budget.kept.get());
    let mut run = Run {
        definitions,
        budget,
        patterns: Patterns::default(),
        output: String::new(),
        variables: Vec::new(),
        first_visible: 0,
        assignments: 0,
        depth: 0,
    };
    let result = run.template("", dot);
    budget.held.set(held);
    budget.kept.set(kept);
    result.map(|()| run.output)
}

#[derive(Clone, Copy, PartialEq)]
enum Flow {
    Next,
    Break,
    Continue,
}

struct Binding {
    variable: Variable,
    value: Value,
}

struct Run<'a> {
    definitions: &'a Definitions,
    budget: &'a Budget,
    patterns: Patterns,
    output: String,
    variables: Vec<Binding>,
    /// A template does not see the variables of its caller.
    first_visible: usize,
    /// How often a value with memory was assigned. That is the only way for a value to outlive its scope.
    assignments: usize,
    depth: usize,
}

impl Run<'_> {
    /// Every recursion of a run goes through here.
    fn nested<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        check_depth(self.depth)?;
        self.depth += 1;
        let result = work(self);
        self.depth -= 1;
        result
    }

    /// Gives back the memory of the values that `work` made, unless a variable may still hold one of them.
    fn releasing<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let (held, variables, assignments) = (self.budget.held.get(), self.variables.len(), self.assignments);
        let result = work(self);
        if self.variables.len() == variables && self.assignments == assignments {
            self.budget.held.set(held);
        }
        result
    }

    fn scope<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let variables = self.variables.len();
        let result = work(self);
        self.variables.truncate(variables);
        result
    }

    fn template(&mut self, name: &str, dot: &Value) -> Result<()> {
        self.budget.read(name.len())?;
        let missing = || failed(format!("the template \"{}\" is not defined", excerpt(name, 80)));
        let body = self.definitions.get(name).ok_or_else(missing)?;
        let of_caller = std::mem::replace(&mut self.first_visible, self.variables.len());
        self.scope(|run| run.declare(Variable::ROOT, dot.clone()).and_then(|()| run.block(body, dot)))?;
        self.first_visible = of_caller;
        Ok(())
    }

    fn block(&mut self, nodes: &[Node], dot: &Value) -> Result<Flow> {
        self.nested(|run| {
            for node in nodes {
                match run.releasing(|run| run.node(node, dot))? {
                    Flow::Next => {}
                    flow => return Ok(flow),
                }
            }
            Ok(Flow::Next)
        })
    }

    fn node(&mut self, node: &Node, dot: &Value) -> Result<Flow> {
        self.budget.spend(1)?;
        match node {
            Node::Text(text) => self.write(text)?,
            Node::Action(pipeline) => match self.pipeline(pipeline, dot)? {
                _ if !pipeline.variables.is_empty() => {}
                Value::Nil => self.write("<no value>")?,
                Value::String(text) => self.write(&text)?,
                value => self.write(&Writer::text_of(&value, self.budget)?)?,
            },
            Node::Choice { branches, otherwise } => return self.scope(|run| run.choice(branches, otherwise, dot)),
            Node::Range { over, body, otherwise } => return self.scope(|run| run.range(over, body, otherwise, dot)),
            Node::Template { name, argument: None } => self.template(name, &Value::Nil)?,
            Node::Template { name, argument: Some(argument) } => {
                let argument = self.pipeline(argument, dot)?;
                self.template(name, &argument)?;
            }
            Node::Append { list, item } => self.append(*list, item, dot)?,
            Node::Break => return Ok(Flow::Break),
            Node::Continue => return Ok(Flow::Continue),
        }
        Ok(Flow::Next)
    }

    fn write(&mut self, text: &str) -> Result<()> {
        self.budget.keep(GROWTH * text.len())?;
        self.output.push_str(text);
        Ok(())
    }

    fn choice(&mut self, branches: &[Branch], otherwise: &[Node], dot: &Value) -> Result<Flow> {
        for branch in branches {
            let value = self.pipeline(&branch.condition, dot)?;
            if value.is_true() {
                return self.block(&branch.body, if branch.sets_dot { &value } else { dot });
            }
        }
        self.block(otherwise, dot)
    }

    fn range(&mut self, over: &Pipeline, body: &[Node], otherwise: &[Node], dot: &Value) -> Result<Flow> {
        let all = self.pipeline(over, dot)?;
        let count = match &all {
            Value::Nil => 0,
            Value::List(list) => list.items.len(),
            Value::Dict(dict) => dict.entries.len(),
            Value::Integer(count) if over.variables.len() < 2 => usize::try_from(*count).unwrap_or(0),
            Value::Integer(_) => return Err(failed("range over a number takes only one variable")),
            other => return Err(failed(format!("range cannot go over a value of the kind {}", other.kind()))),
        };
        if count == 0 {
            // In Go, a `break` here ends this range, and a `continue` goes on with the range around it.
            return self.block(otherwise, dot).map(|flow| if flow == Flow::Break { Flow::Next } else { flow });
        }
        for index in 0..count {
            self.budget.spend(1)?;
            let position = Value::Integer(index as i64);
            let (key, item) = match &all {
                Value::List(list) => (position, &list.items[index]),
                Value::Dict(dict) => (dict.entries[index].key.clone().into(), &dict.entries[index].value),
                _ => (Value::Nil, &position),
            };
            // The pipeline's own assignment has already kept the memory of `all` counted.
            for (variable, value) in over.variables.iter().rev().zip([item, &key]) {
                *self.variable(*variable)? = value.clone();
            }
            if self.releasing(|run| run.scope(|run| run.block(body, item)))? == Flow::Break {
                break;
            }
        }
        Ok(Flow::Next)
    }

    fn append(&mut self, list: Variable, item: &Operand, dot: &Value) -> Result<()> {
        let (item, budget) = (self.operand(item, dot)?, self.budget);
        check_depth(1 + item.depth())?;
        self.assignments += 1;
        let Value::List(list) = self.variable(list)? else { return Err(failed("append: it takes a list")) };
        let copied = if Arc::strong_count(list) == 1 { 0 } else { list.items.len() };
        // A new list has no room to spare, so the first item that is added makes it grow.
        let grown = if copied > 0 || list.items.len() == list.items.capacity() { list.items.len() + 4 } else { 0 };
        budget.hold((copied + grown) * size_of::<Value>())?;
        Arc::make_mut(list).push(item);
        Ok(())
    }

    fn declare(&mut self, variable: Variable, value: Value) -> Result<()> {
        self.budget.hold(GROWTH * size_of::<Binding>())?;
        self.variables.push(Binding { variable, value });
        Ok(())
    }

    fn variable(&mut self, variable: Variable) -> Result<&mut Value> {
        let visible = &mut self.variables[self.first_visible..];
        self.budget.spend(visible.len() / VARIABLES_IN_A_STEP)?;
        let binding = visible.iter_mut().rfind(|binding| binding.variable == variable);
        binding.map(|binding| &mut binding.value).ok_or_else(|| failed("a variable is used before := has declared it"))
    }

    fn pipeline(&mut self, pipeline: &Pipeline, dot: &Value) -> Result<Value> {
        let mut piped = None;
        for command in &pipeline.commands {
            piped = Some(self.command(command, piped, dot)?);
        }
        let value = piped.unwrap_or(Value::Nil);
        for variable in &pipeline.variables {
            if pipeline.is_assignment {
                self.assignments += usize::from(value.has_memory());
                *self.variable(*variable)? = value.clone();
            } else {
                self.declare(*variable, value.clone())?;
            }
        }
        Ok(value)
    }

    fn command(&mut self, Command { first, arguments }: &Command, piped: Option<Value>, dot: &Value) -> Result<Value> {
        match first.term {
            Term::Constant(Value::Nil) => Err(failed("nil is not a command")),
            Term::Function { name, function } if first.fields.is_empty() => {
                self.call(name, function, arguments, piped, dot)
            }
            Term::Logic { stops_at } if first.fields.is_empty() => self.logic(stops_at, arguments, piped, dot),
            _ if arguments.is_empty() && piped.is_none() => self.operand(first, dot),
            _ => Err(failed("only a function can take arguments")),
        }
    }

    fn operand(&mut self, operand: &Operand, dot: &Value) -> Result<Value> {
        self.budget.spend(1)?;
        let start = match &operand.term {
            Term::Dot => dot,
            Term::Constant(value) => value,
            Term::Variable(variable) => &self.variable(*variable)?.clone(),
            Term::Function { name, function } => &self.call(name, *function, &[], None, dot)?,
            Term::Logic { stops_at } => &self.logic(*stops_at, &[], None, dot)?,
            Term::Parentheses(pipeline) => &self.nested(|run| run.pipeline(pipeline, dot))?,
        };
        operand.fields.iter().try_fold(start, |value, name| self.field(value, name)).cloned()
    }

    /// As in NFD, a field that is not there is an error.
    fn field<'v>(&self, value: &'v Value, name: &str) -> Result<&'v Value> {
        self.budget.read(name.len())?;
        let found = if let Value::Dict(dict) = value { dict.get(name) } else { None };
        found.ok_or_else(|| failed(format!("there is no field \"{}\"", excerpt(name, 80))))
    }

    fn logic(&mut self, stops_at: bool, arguments: &[Operand], piped: Option<Value>, dot: &Value) -> Result<Value> {
        self.budget.spend(1)?;
        let mut last = None;
        for argument in arguments {
            let value = self.operand(argument, dot)?;
            if value.is_true() == stops_at {
                return Ok(value);
            }
            last = Some(value);
        }
        piped.or(last).ok_or_else(|| failed("and and or take an argument"))
    }

    /// Pays for one reading of each string that the function takes, and for all that it makes.
    /// A function that does more than that, or reads through a list, pays for it first.
    fn call(
        &mut self,
        name: &str,
        function: Function,
        operands: &[Operand],
        piped: Option<Value>,
        dot: &Value,
    ) -> Result<Value> {
        let slots = (operands.len() + 1) * size_of::<Value>();
        self.budget.hold(slots)?;
        let mut values = Vec::with_capacity(operands.len() + 1);
        for operand in operands {
            values.push(self.operand(operand, dot)?);
        }
        values.extend(piped);
        for value in &values {
            if let Value::String(text) = value {
                check_string(text.len())?;
                self.budget.read(text.len())?;
            }
        }
        let arguments = Arguments { values: &values, budget: self.budget, patterns: &self.patterns };
        let result = function(&arguments).map_err(|error| match error {
            TemplateError::Failed(why) => failed(format!("{name}: {}", excerpt(&why, 200))),
            over_budget => over_budget,
        })?;
        check_depth(result.depth())?;
        if let Value::String(text) = &result {
            check_string(text.len())?;
        }
        self.budget.held.set(self.budget.held.get() - slots);
        self.budget.hold(result.own_bytes())?;
        Ok(result)
    }
}
