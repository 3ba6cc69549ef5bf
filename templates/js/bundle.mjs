// Rolldown's options for joining src/ and its npm packages. The host supplies its own imports.
export default { external: [/^outrigger:/] };
