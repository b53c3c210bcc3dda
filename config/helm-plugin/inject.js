// Runs `capacity-guard inject` for Helm, with the arguments of --post-renderer-args.
import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';

// Helm reaches this folder through a link. The module's own URL is the real path, inside the package.
const program = fileURLToPath(new URL('../../dist/capacity-guard.js', import.meta.url));
const { status, stderr } = spawnSync(process.execPath, [program, 'inject', ...process.argv.slice(2)], {
  stdio: ['inherit', 'inherit', 'pipe'],
  encoding: 'utf8',
});
process.stderr.write(stderr);

// Helm hides what a failed plugin says. Given a string where a manifest should be, it stops too, and quotes the string.
if (status !== 0) console.log(`---\n${JSON.stringify(`inject failed. ${stderr.trim().replaceAll('\n', ' ')}`)}`);
