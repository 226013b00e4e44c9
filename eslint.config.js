import css from "@eslint/css";
import js from "@eslint/js";

export default [
  {
    files: ["**/*.js"],
    rules: {
      ...js.configs.recommended.rules,
      // tsc reports undefined globals.
      "no-undef": "off",
      eqeqeq: ["error", "always", { null: "ignore" }],
      "no-var": "error",
      "prefer-const": "error",
    },
  },
  {
    files: ["**/*.css"],
    language: "css/css",
    plugins: { css },
    rules: {
      ...css.configs.recommended.rules,
      // The variables are in base.css, and each file is linted alone.
      "css/no-invalid-properties": ["error", { allowUnknownVariables: true }],
      "css/use-baseline": ["error", { available: "newly", allowProperties: ["accent-color"] }],
    },
  },
];
