import { build } from "esbuild";

await build({
  entryPoints: { loader: "src/loader.ts", exercise: "src/exercise.ts", designer: "src/index.tsx" },
  outdir: "../cellcraft_widgets/static",
  bundle: true,
  format: "esm",
  target: "es2022",
  minify: true,
  define: { "process.env.NODE_ENV": '"production"' },
  logLevel: "warning",
});
