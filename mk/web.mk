# The tools that check the JavaScript of exporters/assets and drive it in a browser. The product
# itself needs no Node.js.

.PHONY: lint-web

# Debian's npm would replace a Node.js that came from elsewhere.
node_modules: package-lock.json
	command -v node >/dev/null && command -v npm >/dev/null || scripts/install-packages node
	npm ci --ignore-scripts --no-audit --no-fund
	@touch $@

test-programs: node_modules

lint-web: node_modules
	node_modules/.bin/prettier --log-level warn --check exporters/assets/*.js *.js tests/live/browser
	node_modules/.bin/eslint .
	node_modules/.bin/tsc
