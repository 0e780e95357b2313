import javascript from "@eslint/js";
import typescript from "typescript-eslint";

const untranslated = "Write it in both languages, with t(english, chinese).";

export default typescript.config(javascript.configs.recommended, typescript.configs.strict, {
  rules: {
    eqeqeq: ["error", "always", { null: "ignore" }],
    "no-restricted-syntax": [
      "error",
      { selector: "JSXText[value=/[A-Za-z]{3}/]", message: untranslated },
      {
        selector: "JSXAttribute[name.name=/^(title|placeholder|aria-label|label)$/] > Literal",
        message: untranslated,
      },
      {
        selector:
          "CallExpression[callee.name='t'] > Literal:nth-child(2)[value=/^[ -~]*[a-z]{3}[ -~]*$/]",
        message: "The second text is the Chinese.",
      },
      {
        selector: "Identifier[name=/innerHTML/i], JSXIdentifier[name=/innerHTML/i]",
        message: "Text from outside must stay text.",
      },
    ],
  },
});
