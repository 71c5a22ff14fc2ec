// Undefined names and types are left to tsc, which knows the browser's.
const errors = [
  "curly", "eqeqeq", "no-constant-binary-expression", "no-constant-condition", "no-dupe-keys",
  "no-empty", "no-eval", "no-fallthrough", "no-implied-eval", "no-self-compare", "no-shadow",
  "no-unreachable", "no-unused-expressions", "no-unused-vars", "no-use-before-define", "no-var",
  "prefer-const",
];
const markupSinks = ["innerHTML", "outerHTML", "insertAdjacentHTML", "write"];

export default [{
  rules: {
    ...Object.fromEntries(errors.map((rule) => [rule, "error"])),
    "no-restricted-properties": ["error", ...markupSinks.map((property) => ({ property }))],
  },
}];
