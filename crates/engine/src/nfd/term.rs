//! The tests of one feature.

use nodevouch_api::nfd::crd::TermSpec;
use nodevouch_api::nfd::{SERIAL, Selection, Shape, USB, find};
use nodevouch_api::report::Fact;

use super::expression::{Expression, Fault, Found};
use super::features::Features;
use super::matched::{MATCHED, Matched};
use super::values::{Devices, Row, Values};
use crate::rules::Refusal;

/// What a template is given for each thing that matched: a device's attributes, or `Name` and `Value`.
pub type Element = Vec<(String, String)>;
/// None if nothing matches.
type Elements = Option<Vec<Element>>;
type Expressions = [(String, Expression)];

#[derive(Clone, Debug)]
pub struct Term {
    /// The feature as the rule spells it, which is how a template must spell it.
    pub spelling: String,
    pub feature: String,
    expressions: Option<Vec<(String, Expression)>>,
    names: Option<Expression>,
    pub selection: Selection,
    /// Whether its rule has a template, and so needs the elements.
    has_template: bool,
}

#[derive(Debug)]
pub enum Tested {
    /// `is_complete` is false if more could match than is known.
    Yes {
        elements: Vec<Element>,
        is_complete: bool,
    },
    No,
    Unknown,
}

impl Term {
    /// `templates` is the text of its rule's templates.
    pub fn new(spec: &TermSpec, templates: &str, bytes: &mut usize) -> Self {
        let (feature, has_template) = (spec.feature.to_lowercase(), !templates.is_empty());
        let mut expressions = spec.match_expressions.as_ref().map(|_| Vec::new());
        for (name, expression) in spec.match_expressions.iter().flatten() {
            expressions.get_or_insert_default().push((name.clone(), Expression::new(expression, bytes)));
        }
        let names = spec.match_name.as_ref().map(|names| Expression::new(names, bytes));
        let mut selection = Selection::of_names(expressions.iter().flatten().map(|(name, _)| name));
        selection.add(&names.as_ref().map(Expression::selection).unwrap_or_default());
        if has_template && find(&feature).is_some_and(|(_, shape)| shape == Shape::Devices) {
            selection.add(&Selection::all());
        }
        if feature == USB && templates.contains(SERIAL) {
            selection.add(&Selection::of_names([SERIAL]));
        }
        Self { spelling: spec.feature.clone(), feature, expressions, names, selection, has_template }
    }

    /// Why it can never match, if one of its expressions is invalid.
    pub fn refusal(&self) -> Option<&Refusal> {
        let expressions = self.expressions.iter().flatten().map(|(_, expression)| expression);
        expressions.chain(&self.names).find_map(Expression::refusal)
    }

    /// An error fails the whole rule on this node, as it does in NFD.
    pub fn test(&self, features: &Features<'_>, matched: &Matched) -> Result<Tested, Fault<'_>> {
        if self.feature == MATCHED {
            return if matched.values.is_some() { self.test_values(matched) } else { Ok(Tested::No) };
        }
        match features.get(&self.feature, &self.selection) {
            Fact::Known(feature) => self.test_values(feature),
            Fact::Absent => Ok(Tested::No),
            Fact::Unknown | Fact::NotAsked => Ok(Tested::Unknown),
        }
    }

    /// The flags and attributes together must pass all expressions, or one device must. The test of names may be passed
    /// by another.
    fn test_values(&self, values: &impl Values) -> Result<Tested, Fault<'_>> {
        let has_names = values.has_flag("").is_some() || values.has_attributes();
        let is_complete = values.is_complete() || (has_names && self.names.is_none() && values.devices().is_none());
        let no_match = if is_complete { Tested::No } else { Tested::Unknown };
        let (mut elements, mut rests_on_unknown) = (Vec::new(), false);
        if let Some(expressions) = &self.expressions {
            let of_names = if has_names { by_expressions(expressions, values)? } else { None };
            let of_devices = self.devices(values.devices(), |row| passes(expressions, row))?;
            if of_names.is_none() && of_devices.is_none() {
                return Ok(no_match);
            }
            rests_on_unknown = of_devices.is_none() && expressions.iter().any(|(name, _)| values.is_unknown(name));
            elements.extend([of_names, of_devices].into_iter().flatten().flatten());
        }
        if let Some(names) = &self.names {
            let before = elements.len();
            for (name, value) in values.all() {
                elements.extend(names.holds(Found::Value(name))?.then(|| element(name, value)));
            }
            let has_name = |row: &Row<'_>| {
                row.iter().try_fold(false, |found, (name, _)| Ok(found | names.holds(Found::Value(name))?))
            };
            match self.devices(values.devices(), has_name)? {
                None if elements.len() == before => return Ok(no_match),
                of_devices => elements.extend(of_devices.into_iter().flatten()),
            }
        }
        Ok(if rests_on_unknown { Tested::Unknown } else { Tested::Yes { elements, is_complete } })
    }

    fn devices<'a>(
        &self,
        devices: Option<&Devices<'_>>,
        passes: impl Fn(&Row<'_>) -> Result<bool, Fault<'a>>,
    ) -> Result<Elements, Fault<'a>> {
        let Some(Devices { rows, order }) = devices else { return Ok(None) };
        let passing = rows.iter().map(passes).collect::<Result<Vec<_>, _>>()?;
        let shown = order.iter().filter(|row| self.has_template && passing[**row]);
        let copy = |(name, value): &(&str, &str)| ((*name).to_owned(), (*value).to_owned());
        Ok(passing.contains(&true).then(|| shown.map(|row| rows[*row].iter().map(copy).collect()).collect()))
    }
}

/// An expression on a name that is unknown is passed over.
fn by_expressions<'a>(expressions: &'a Expressions, values: &impl Values) -> Result<Elements, Fault<'a>> {
    let (mut elements, mut fault) = (Vec::new(), None);
    for (name, expression) in expressions.iter().filter(|(name, _)| !values.is_unknown(name)) {
        // NFD tries a term's expressions in no fixed order, so one that fails outright counts before an error.
        let mut holds = |found| {
            expression.holds(found).unwrap_or_else(|why| {
                fault = Some(why);
                true
            })
        };
        let value = values.value(name);
        let as_flag = values.has_flag(name).map(|is_set| holds(if is_set { Found::Flag } else { Found::Nothing }));
        let as_attribute = values.has_attributes().then(|| holds(value.into()));
        let is_passed = match expression {
            Expression::DoesNotExist => ![as_flag, as_attribute].contains(&Some(false)),
            _ => [as_flag, as_attribute].contains(&Some(true)),
        };
        if !is_passed {
            return Ok(None);
        }
        elements.extend((as_flag == Some(true)).then(|| element(name, None)));
        elements.extend((as_attribute == Some(true)).then(|| element(name, Some(value.unwrap_or_default()))));
    }
    fault.map_or(Ok(Some(elements)), Err)
}

fn passes<'a>(expressions: &'a Expressions, row: &Row<'_>) -> Result<bool, Fault<'a>> {
    let mut result = Ok(true);
    for (name, expression) in expressions {
        match expression.holds(row.iter().find(|(column, _)| column == name).map(|(_, value)| *value).into()) {
            Ok(true) => {}
            Ok(false) => return Ok(false),
            Err(why) => result = Err(why),
        }
    }
    result
}

fn element(name: &str, value: Option<&str>) -> Element {
    let value = value.map(|value| ("Value".to_owned(), value.to_owned()));
    [("Name".to_owned(), name.to_owned())].into_iter().chain(value).collect()
}
