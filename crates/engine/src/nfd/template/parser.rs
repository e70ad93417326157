//! Parses Go's template language.

use std::collections::BTreeMap;

use super::budget::MAX_DEPTH;
use super::functions;
use super::scanner::Scanner;
use super::syntax::{Block, Branch, Command, Node, Operand, Pipeline, Term, Variable};
use super::value::Value;
use crate::rules::{Refusal, RefusalCode};

type Result<T> = std::result::Result<T, Refusal>;

/// The templates that a text defines, by name. As in NFD, the text itself has the empty name.
pub type Definitions = BTreeMap<String, Block>;

pub fn parse(text: &str) -> Result<Definitions> {
    let mut parser = Parser {
        scanner: Scanner::new(text),
        definitions: Definitions::new(),
        variables: [("", Variable::ROOT)].into(),
        in_scope: vec![Variable::ROOT],
        is_in_range: false,
        depth: 0,
    };
    let body = parser.block_until(Ending::Template)?;
    parser.define(String::new(), body)?;
    Ok(parser.definitions)
}

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    End,
    /// The rest of its action is still to be read.
    Else,
    Template,
}

struct Parser<'a> {
    scanner: Scanner<'a>,
    definitions: Definitions,
    variables: BTreeMap<&'a str, Variable>,
    in_scope: Vec<Variable>,
    is_in_range: bool,
    depth: usize,
}

impl Parser<'_> {
    /// Every recursion of the parser goes through here.
    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_DEPTH {
            let why = format!("blocks and parentheses are nested more than {MAX_DEPTH} deep");
            return Err(self.scanner.refusal(RefusalCode::LimitExceeded, &why));
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    fn block(&mut self) -> Result<(Block, Ending)> {
        let mut nodes = Vec::new();
        loop {
            let text = self.scanner.text();
            if !text.is_empty() {
                nodes.push(Node::Text(text.into()));
            }
            if !self.scanner.start_action() {
                return Ok((nodes.into(), Ending::Template));
            } else if self.scanner.take("/*") {
                self.scanner.end_comment()?;
            } else if self.scanner.keyword("end") {
                self.scanner.end_action()?;
                return Ok((nodes.into(), Ending::End));
            } else if self.scanner.keyword("else") {
                return Ok((nodes.into(), Ending::Else));
            } else if self.depth == 0 && self.scanner.keyword("define") {
                let name = self.template_name()?;
                self.nested(|parser| parser.definition(name))?;
            } else {
                nodes.push(self.action()?);
            }
        }
    }

    fn block_until(&mut self, wanted: Ending) -> Result<Block> {
        match self.block()? {
            (block, ending) if ending == wanted => Ok(block),
            (_, ending) => Err(self.unexpected(ending)),
        }
    }

    fn unexpected(&self, ending: Ending) -> Refusal {
        self.scanner.invalid(match ending {
            Ending::End => "an {{end}} has no block to end",
            Ending::Else => "an {{else}} is out of place",
            Ending::Template => "an {{end}} is missing",
        })
    }

    fn action(&mut self) -> Result<Node> {
        let in_scope = self.in_scope.len();
        let keywords = ["if", "with", "range", "template", "block", "break", "continue"];
        let node = match keywords.into_iter().find(|keyword| self.scanner.keyword(keyword)) {
            Some(keyword @ ("if" | "with")) => self.nested(|parser| parser.choice(keyword))?,
            Some("range") => self.nested(Self::range)?,
            Some(keyword @ ("template" | "block")) => return self.template_call(keyword == "block"),
            Some(keyword) if !self.is_in_range => {
                return Err(self.scanner.invalid(&format!("{keyword} is outside a range")));
            }
            Some(keyword) => {
                self.scanner.end_action()?;
                if keyword == "break" { Node::Break } else { Node::Continue }
            }
            None => return self.whole_action(1).map(plain_action),
        };
        self.in_scope.truncate(in_scope);
        Ok(node)
    }

    fn choice(&mut self, keyword: &str) -> Result<Node> {
        let mut branches = Vec::new();
        loop {
            let condition = self.whole_action(1)?;
            let (body, ending) = self.block()?;
            branches.push(Branch { condition, sets_dot: keyword == "with", body });
            if ending != Ending::Else || !self.scanner.keyword(keyword) {
                return Ok(Node::Choice { branches: branches.into(), otherwise: self.otherwise(ending)? });
            }
        }
    }

    fn range(&mut self) -> Result<Node> {
        let over = self.whole_action(2)?;
        let was_in_range = std::mem::replace(&mut self.is_in_range, true);
        let (body, ending) = self.block()?;
        self.is_in_range = was_in_range;
        Ok(Node::Range { over, body, otherwise: self.otherwise(ending)? })
    }

    fn otherwise(&mut self, ending: Ending) -> Result<Block> {
        match ending {
            Ending::End => Ok(Block::default()),
            Ending::Else => self.scanner.end_action().and_then(|()| self.block_until(Ending::End)),
            Ending::Template => Err(self.unexpected(ending)),
        }
    }

    fn template_name(&mut self) -> Result<String> {
        self.scanner.skip_spaces();
        let name = self.scanner.string()?;
        self.scanner.skip_spaces();
        Ok(name)
    }

    /// `block` defines the template that it calls.
    fn template_call(&mut self, is_block: bool) -> Result<Node> {
        let name = self.template_name()?;
        let has_argument = is_block || !self.scanner.is_at_end_of_action();
        let argument = if has_argument { Some(self.pipeline(1)?) } else { None };
        if is_block {
            self.nested(|parser| parser.definition(name.clone()))?;
        } else {
            self.scanner.end_action()?;
        }
        Ok(Node::Template { name: name.into(), argument })
    }

    fn definition(&mut self, name: String) -> Result<()> {
        self.scanner.end_action()?;
        let in_scope = std::mem::replace(&mut self.in_scope, vec![Variable::ROOT]);
        let was_in_range = std::mem::take(&mut self.is_in_range);
        let body = self.block_until(Ending::End)?;
        (self.in_scope, self.is_in_range) = (in_scope, was_in_range);
        self.define(name, body)
    }

    /// As in Go, a blank definition gives way to another.
    fn define(&mut self, name: String, body: Block) -> Result<()> {
        let is_blank =
            |body: &Block| body.iter().all(|node| matches!(node, Node::Text(text) if text.trim().is_empty()));
        if self.definitions.get(&name).is_none_or(is_blank) {
            self.definitions.insert(name, body);
        } else if !is_blank(&body) {
            return Err(self.scanner.invalid(&format!("the template \"{name}\" is defined twice")));
        }
        Ok(())
    }

    fn whole_action(&mut self, most_variables: usize) -> Result<Pipeline> {
        let pipeline = self.pipeline(most_variables)?;
        self.scanner.end_action()?;
        Ok(pipeline)
    }

    fn pipeline(&mut self, most_variables: usize) -> Result<Pipeline> {
        let mut pipeline = self.declaration(most_variables);
        let mut commands = vec![self.command()?];
        while self.scanner.take("|") && !self.is_at_end_of_pipeline() {
            let command = self.command()?;
            if matches!(command.first.term, Term::Constant(_) | Term::Dot) && command.first.fields.is_empty() {
                return Err(self.scanner.invalid("a function must follow |"));
            }
            commands.push(command);
        }
        pipeline.commands = commands.into();
        Ok(pipeline)
    }

    fn is_at_end_of_pipeline(&mut self) -> bool {
        self.scanner.skip_spaces();
        self.scanner.is_at_end_of_action() || self.scanner.rest.starts_with(')')
    }

    /// Reads `$a :=`, `$a =` or `$a, $b :=` if that comes next. Gives a pipeline with no commands yet.
    fn declaration(&mut self, most_variables: usize) -> Pipeline {
        let (start, mut variables) = (self.scanner, Vec::new());
        while let Some(variable) = self.variable() {
            variables.push(variable);
            self.scanner.skip_spaces();
            let is_assignment = self.scanner.take("=");
            if is_assignment || self.scanner.take(":=") {
                self.in_scope.extend(&variables);
                return Pipeline { variables: variables.into(), is_assignment, commands: Box::default() };
            } else if variables.len() == most_variables || !self.scanner.take(",") {
                break;
            }
        }
        self.scanner = start;
        Pipeline { variables: Box::default(), is_assignment: false, commands: Box::default() }
    }

    fn variable(&mut self) -> Option<Variable> {
        self.scanner.skip_spaces();
        let unused = Variable(self.variables.len());
        self.scanner.take("$").then(|| *self.variables.entry(self.scanner.word()).or_insert(unused))
    }

    fn command(&mut self) -> Result<Command> {
        let (first, mut arguments) = (self.operand()?, Vec::new());
        loop {
            let is_apart = self.scanner.skip_spaces();
            if self.is_at_end_of_pipeline() || self.scanner.rest.starts_with('|') {
                return Ok(Command { first, arguments: arguments.into() });
            } else if !is_apart {
                return Err(self.scanner.expected("a space or }}"));
            }
            arguments.push(self.operand()?);
        }
    }

    fn operand(&mut self) -> Result<Operand> {
        self.scanner.skip_spaces();
        let first_field = self.scanner.field();
        let term = if first_field.is_some() { Term::Dot } else { self.term()? };
        let has_fields = first_field.is_some() || !matches!(term, Term::Constant(_) | Term::Dot);
        let more_fields = std::iter::from_fn(|| if has_fields { self.scanner.field() } else { None });
        Ok(Operand { term, fields: first_field.into_iter().chain(more_fields).map(Box::from).collect() })
    }

    fn term(&mut self) -> Result<Term> {
        let start = self.scanner;
        if let Some(value) = self.scanner.literal()? {
            Ok(Term::Constant(value))
        } else if self.scanner.take(".") {
            Ok(Term::Dot)
        } else if self.scanner.take("(") {
            let pipeline = self.nested(|parser| parser.pipeline(1))?;
            if self.scanner.take(")") {
                Ok(Term::Parentheses(pipeline.into()))
            } else {
                Err(self.scanner.expected(")"))
            }
        } else if let Some(variable) = self.variable() {
            if self.in_scope.iter().rev().any(|declared| *declared == variable) {
                return Ok(Term::Variable(variable));
            }
            let name = &start.rest[..start.rest.len() - self.scanner.rest.len()];
            Err(self.scanner.invalid(&format!("the variable {name} is not defined")))
        } else {
            self.named_term()
        }
    }

    fn named_term(&mut self) -> Result<Term> {
        Ok(match self.scanner.word() {
            "" => return Err(self.scanner.expected("a value")),
            "nil" => Term::Constant(Value::Nil),
            word @ ("true" | "false") => Term::Constant(Value::Bool(word == "true")),
            word @ ("and" | "or") => Term::Logic { stops_at: word == "or" },
            word @ ("block" | "break" | "continue" | "define" | "else" | "end" | "if" | "range" | "template"
            | "with") => return Err(self.scanner.invalid(&format!("{word} is out of place"))),
            word => match functions::BY_NAME.get_key_value(word) {
                Some((name, function)) => Term::Function { name, function: *function },
                None => {
                    let why = format!("the function \"{word}\" is not defined");
                    return Err(self.scanner.refusal(RefusalCode::Unsupported, &why));
                }
            },
        })
    }
}

fn plain_action(mut pipeline: Pipeline) -> Node {
    if let Pipeline { variables, is_assignment: true, commands } = &mut pipeline
        && let [Command { first, arguments }] = &mut **commands
        && let Term::Function { name: "append" | "push" | "mustAppend" | "mustPush", .. } = first.term
        && let [Operand { term: Term::Variable(list), fields }, item] = &mut **arguments
        && **variables == [*list]
        && fields.is_empty()
        && first.fields.is_empty()
    {
        let item = std::mem::replace(item, Operand { term: Term::Dot, fields: Box::default() });
        return Node::Append { list: *list, item };
    }
    Node::Action(pipeline)
}
