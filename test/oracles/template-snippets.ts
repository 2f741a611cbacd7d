/** Small templates, one to a line. Python decides what each of them gives. */
const lines = (text: string) => text.trim().split("\n").filter(Boolean);

export const INPUT = String.raw`{
  "messages": [
    {"role": "system", "content": "  Be brief.\n"},
    {"role": "user", "content": "héllo 🙂 <b>wörld</b> it's \"so\""},
    {"role": "assistant", "content": null, "tool_calls": [{"function": {"name": "f", "arguments":
      {"b": 1.0, "2": 1e-07, "big": 12345678901234567890, "t": true, "n": null, "l": [1, "x", {}], "items": 3, "pop": 4}}}]},
    {"role": "tool", "content": "a,b,,c"}
  ],
  "tools": [{"name": "Zed", "n": 2}, {"name": "ann", "n": 1, "tag": "x"}, {"name": "Ann", "n": 2}],
  "given": "G", "tree": [{"v": 1, "kids": [{"v": 2, "kids": [{"v": 3}]}, {"v": 4}]}, {"v": 5}]
}`;

const PRELUDE = "{% set s = messages[1].content %}{% set a = messages[2].tool_calls[0].function.arguments %}";
const print = (expression: string) => `${PRELUDE}{{ ${expression} }}`;

const EXPRESSIONS = lines(String.raw`
[1, 1.0, -0.0, 1e16, 1e15, 1e-4, 1e-5, 1.5e300, 0.1 + 0.2, 1_000, 0x1F, 0b11, 0o17, 1E3, 123456789012345678901]
[true, True, false, none, None, (), (1,), (1, 2), {}, {1: 2, 'a': (none,), (1, 2): 3}, nothing]
{1: 'a', 1.0: 'b', true: 'c', '1': 'd'}
{[1]: 2}
{'a': {'b': 1}}
1, 2
'a' "b" 'c'
['\n\t\\\'\"', '\x41\u00e9\U0001F642\101\0', '\q\d', '\é', '\a\b\f\v', "it's", '\xa0\u200b\u3000\x7f']
'\x4'
'}} {% x %} {# y #}'
[2 ** 3 ** 2, -2 ** 2, 2 ** -1, 2 ** 64, 2 ** 64 // 3, -(2 ** 64) % 7, 2 ** 0.5, 0 ** 0, 3 ** 33]
[7 // 2, -7 // 2, 7 // -2, 7.5 // 2, -7 % 3, 7 % -3, -7.5 % 2, 6 / 3, 1 / 3, 0 * -1, 0.0 * -1, 0 // -1, 6 % -3]
[9007199254740991 + 2, 94906267 * 94906267, a.big - a.big, a.big + 1, a.big > 1e19, a.big == 12345678901234567890]
1 / 0
1.0 // 0
[1 + 2 * 3, 1 ~ 2 * 3, 10 - 2 - 3, -1 | abs, - - 1, +true, true + true, not 1 == 2, not 0 and 0]
1 + 2 ~ 3
[1 < 2 < 3, 1 < 2 > 3, 1 == 1.0 == true, 1 < 2 in [2], 'a' < 'B', [1, 2] < [1, 3], (1,) < (1, 0), '🙂' > '\uffff']
[0 or 'x', '' and 1, none or [], 1 and 2, nothing or 3, 'y' if 0, 1 if 0 else 2 if 0 else 3]
['ab' * 2, 2 * 'ab', [1] * 2, (1,) * 2, 'a' * -1, [1] + [2], (1,) + (2,), 'a' * true]
[[1] == (1,), {'a': 1, 'b': 2} == {'b': 2, 'a': 1}, nothing == nowhere, nothing == none, a.keys() == a.keys()]
['b' in a, 2 in a, '2' in a, 1 in [1.0], 'x' not in s, 1 in nothing, ('b', 1) in a.items(), 'x' in a.l]
[messages[-1].content, messages[9], messages.0.role, s[6], s[-1], s[99], a.2, a['2'], a[[1]], messages[true].role]
[s[1:7], s[::-1], s[-5:], s[:-30], s[::3], s[8:2:-2], s[none:2], a.l[1:], a.l[::-1], (1, 2, 3)[:2], a.l[5:]]
[a.items is callable, a['items'], a.pop, a['pop'], a['keys'] is defined, a.l.append, none.x, (1).x, s.nope]
[s.constructor, a.__proto__, a['constructor'], a.l.length, s.length, range.call, a.toString, s.__class__, a.l.map]
nothing.x
nothing[0]
nothing()
a.n.x.y
a.l.append(1)
a.update({})
a.n[1:]
s[::0]
[nothing ~ 'x', nothing | length, nothing | list, nothing | trim, nothing | default('d'), nothing | items | list]
[a.get('b'), a.get('z'), a.get('z', 5), a.get('n', 5), a.get('z', nothing), a.keys(), a.values(), a.items(), a.copy()]
[a.l.index('x'), a.l.count(1), (1, 1).count(1), a.l.copy()]
a.l.index(7)
a.keys()[0]
[range(3), range(1, 9, 3) | list, range(5, 0, -2) | list, range(0) | list, range(5)[-1], range(5)[1:3] | list, 2 in range(3)]
range(100001)
range(1.0)
[dict(a=1, b=2), dict([('a', 1)], b=2), dict(a), dict(**{'k': 1}), range(*[1, 3]) | list, namespace(a=1), namespace({'b': 2}).b]
a | tojson
a | tojson(indent=2)
[a | tojson(indent='\t', sort_keys=true), a | tojson(separators=(',', ':')), a | tojson(indent=0), [] | tojson(indent=2)]
[s | tojson, s | tojson(ensure_ascii=true), s | tojson(2), '\x00\x1f\x7f\u2028\ud800' | tojson, ('<' ~ s) | tojson(true)]
{1: 1, none: 2, 1.5: (3,), false: 4} | tojson
[1e308 * (given | length) * 10, ['nan', '-inf', given] | map('float') | list] | tojson
messages | tojson(indent=1)
messages | string
nothing | tojson
a.keys() | tojson
a.l | map('string') | tojson
a | tojson(nope=1)
['%s|%r|%a' % (s, s, s), '%5s|%-5s|%.2s|%%' % ('a', 'b', 'xyz'), '%(b)s %(big)d' % a, '%s' % [1], '%s' % none, '%c%c' % (65, 'b')]
'%d %5d %-5d| %05d %+d % d %x %#X %#o %.3d %i' % (1.9, 2, 3, -4, 5, 6, 255, 255, 8, 7, true)
'%f %.0f %.0f %.2f %8.3f %08.2f %e %.2E %g %g %g %#g %*d' % (1, 0.5, 2.5, 0.125, 3.14159, -1.5, 12345.678, 9.999, 1e-5, 100000, 1e6, 1.5, 4, 2)
'%s %s' % (1,)
'%s' % (1, 2)
'%d' % 'a'
'%x' % 1.5
['%s-%s' | format(1, s), '%(k)s' | format(k=2)]
['{} {}'.format(1, s), '{1}{0}{1}'.format('a', 'b'), '{k}{{}}'.format(k=none), '{0.role}{0[role]}{1[0]}'.format(messages[0], a.l), '{b}'.format_map(a)]
'{:>5}|{:*^6}|{:<3}|{!r:>5}|{:.2}|{:{}}|{:05}'.format('a', 'b', 1, 'c', 'xyz', 1, 3, 'q')
'{:,} {:_x} {:08,d} {:+.1f} {:.1%} {:e} {:.3} {:.3} {:#b} {:=+6} {:10} {:g} {:c} {:,.2f}'.format(1234567, 1048575, 1234, 0.25, 0.123, 1.0, 100.0, 1.0, 5, 7, 1.5, 2, 97, 1e6)
'{} {0}'.format(1)
'{} {}'.format(1)
'{'.format()
'{:d}'.format(1.5)
'{:5}'.format(none)
[' a '.strip(), 'xxaxy'.strip('xy'), '\x1c\x85a\ufeff'.strip(), '🙂a🙃'.strip('🙃'), ' a '.lstrip(), 'a\n\n'.rstrip('\n'), 'a'.strip(''), ' a'.strip(none)]
[s.split(), s.split(' ', 1), s.rsplit(' ', 1), ' a  b c '.split(none, 1), ' a  b c '.rsplit(none, 1), ''.split(), ''.split(','), 'aaa'.rsplit('aa'), 'a,b'.split(sep=',', maxsplit=0)]
s.split('')
['a\nb\r\nc\x0bd\u2028\n'.splitlines(), 'a\n\nb'.splitlines(true), s.partition(' '), s.rpartition(' '), s.partition('#'), s.rpartition('#')]
[s.find('<'), s.rfind('l'), s.find('l', 4), s.find('#'), s.index('w'), s.count('l'), s.count(''), s.count('l', 0, 3), s.find('', 99), s.rfind('l', 0, -20)]
s.index('#')
[s.startswith('hé'), s.startswith(('x', 'h')), s.endswith('"'), s.startswith('<', 8), s.endswith('🙂', 0, 7), s.startswith('')]
s.startswith(['h'])
[s.replace('l', 'L'), s.replace('l', '$&', 2), s.replace('', '-'), s.replace('', '-', 2), s.replace('l', '', 0), s.removeprefix('hé'), s.removesuffix('"'), s.removesuffix('')]
[s.upper(), s.title(), s.capitalize(), s.swapcase(), 'Straße ΣΑΣ'.casefold(), 'ΣΑΣ İ'.lower(), 'ßa'.capitalize(), "o'neil 3rd".title()]
['a'.center(4, '*'), 'ab'.center(5), '🙂'.ljust(3, '.'), 'a'.rjust(3), '-5'.zfill(4), 'a\tbc\t\n\td'.expandtabs(4), '-'.join('abc'), s.join(['1', '2'])]
','.join([1])
[s | title, "foo-bar (baz) o'neil" | title, s | capitalize, 1 | upper, [1] | lower, 'xax' | trim('x'), 'a' | center(5), s | wordcount, s | replace('l', 1, 1)]
['a\n\nb\n' | indent, 'a\n\nb' | indent(2, true), 'a\n\nb\n' | indent('>', blank=true), '' | indent(first=true)]
[s | truncate(12), s | truncate(12, true), s | truncate(12, end='~', leeway=0), s | truncate(29)]
['The quick-witted fox -- well--known for antidisestablishmentarianism -- ran.\n\n  Then  it slept.' | wordwrap(12), s | wordwrap(4, false, '|'), 'ab-cd-ef gh' | wordwrap(4, break_on_hyphens=false)]
[s | e, s | e | e, s | safe | forceescape, '<' + (s | safe), (s | safe) + '<', (s | safe) ~ '<', ('<%s' | safe) % '>', ('<{}' | safe).format('>')]
[(' < ' | safe | trim) + '<', ('<' | safe | string) is escaped, ('<' | safe).join(['<', '>']), ('ab' | safe)[0], ('a b' | safe).split(), '<' | safe | tojson]
[s | urlencode, {'a b': 'c/d', 'e': 1} | urlencode, 'a/b!' | urlencode, {'x': '<', 'y': none} | xmlattr]
['3' | int, ' -3.9 ' | int, 'x' | int(7), '0x1f' | int(base=16), '1_0' | int, '1e3' | int, 3.9 | int, none | int, true | int, a.big | string | int, 'nan' | int]
['1.5' | float, 2 | float, 'x' | float, '.5e1' | float, none | float(1), '' | float, -2.0 | abs, a.big | float]
[2.5 | round, 3.5 | round, 2.675 | round(2), 5 | round, 1250 | round(-2), 2.1 | round(0, 'ceil'), 2.19 | round(1, 'floor'), -0.4 | round, 5 | round(0, 'floor')]
[1 | filesizeformat, 999 | filesizeformat, 1500 | filesizeformat, 3000000 | filesizeformat(true)]
['' | default('d'), '' | default('d', true), none | d('d'), nothing | default, 0 | default(boolean=true, default_value=1)]
[[3, 1, 2] | sort, ['b', 'A', 'a'] | sort, ['b', 'A', 'a'] | sort(true), ['b', 'C'] | sort(case_sensitive=true), tools | sort(attribute='n,name')]
[a | dictsort, {'b': 1, 'A': 2} | dictsort(by='value', reverse=true), a | items | first]
[tools | groupby('n'), tools | groupby('name') | map(attribute='grouper') | list, tools | groupby('tag', default='none') | map(attribute='list') | list]
[tools | map(attribute='name') | unique | list, [1, 1.0, true, 2] | unique | list, tools | unique(attribute='n') | list]
[tools | min(attribute='name'), tools | max(attribute='n'), [] | max, tools | sum('n'), [[1], [2]] | sum(start=[]), [0.5, 1] | sum]
[range(5) | batch(2) | list, range(5) | batch(2, 0) | list, range(5) | slice(3) | list, range(5) | slice(3, 'x') | list]
[tools | map(attribute='tag') | list, tools | map(attribute='tag', default='-') | list, ['a'] | map('replace', 'a', 'b') | list, none | map('upper') | list, tools | join('/', 'name')]
[tools | selectattr('tag') | list, tools | rejectattr('n', 'eq', 2) | list, tools | selectattr('name', 'in', ['Ann']) | list, [0, 1, 2] | select | list, range(5) | reject('odd') | list, none | selectattr('x') | list]
[messages | selectattr('tool_calls', 'defined') | map(attribute='tool_calls.0.function.name') | join, 'yes' if [] | select else 'no', (tools | select)[0]]
[1] | select('nope') | list
[1] | nope
1 is nope
1 | nope if false
[a | pprint, messages | pprint, tools | pprint, s | pprint, (s * 5 ~ '\nnext') | pprint, [(s * 4,), {'k': s * 4}] | pprint, ('x' * 90) | pprint]
[s | striptags, ' a <!-- <b> --> b\n <i>c</i> &amp;lt; &#65;&#x42; < d' | striptags]
[a | attr('b'), (a | attr('keys'))() | list, 'trim' is filter, 'odd' is test, 'nope' is filter]
[6 is divisibleby 3, 6 is divisibleby(4), 1 is not odd, 1 is in [1], 1 is eq 1 and 2, none is sameas none, 1 is sameas true, 2 is gt 1, 1 is defined or 0]
1 if 1 is defined else 2
strftime_now('%a %A %b %B %c %C %d %-d %e %D %f %F %g %G %H %I %j %k %l %m %M %p %P %r %R %S %T %u %U %V %w %W %x %X %y %Y %z%Z %% %^b %_m %Q')
raise_exception('No ' ~ s)
raise_exception([1])
[documents, add_generation_prompt, given]
1 +
(1
[1 2]
f(a=1, 2)
1 ? 2
`);

const STATEMENTS = lines(`
{% for m in messages %}{{ [loop.index, loop.index0, loop.revindex, loop.revindex0, loop.first, loop.last, loop.length, loop.depth, loop.depth0] }}{% endfor %}
{% for n in [1, 1, 2] %}{{ [loop.previtem, loop.nextitem, loop.cycle('a', 'b'), loop.changed(n)] }}{% endfor %}
{% for n in range(9) if n is odd %}{{ n }}/{{ loop.length }}{{ ',' if not loop.last }}{% else %}none{% endfor %}
{% for n in nothing %}x{% else %}empty{% endfor %}
{% for n in none %}x{% endfor %}
{% for n in [1] %}{% break %}{% else %}else{% endfor %}|{% for n in [1] %}{% continue %}{% else %}else{% endfor %}
{% for n in range(9) %}{% if n == 1 %}{% continue %}{% elif n == 4 %}{% break %}{% endif %}{{ n }}{% endfor %}
{% for n in [1, 2] %}{% for k in [] %}{% else %}{{ loop.index }}{% break %}{% endfor %}!{% endfor %}
{% for n in [1, 2] %}{% set t %}a{% break %}{% endset %}{{ t }}{% endfor %}.
{% set ns = namespace(done=false) %}{% for n in range(5) if not ns.done %}{{ n }}{% set ns.done = n == 2 %}{% endfor %}
{% for n in [1, 2] %}{% for k in [1, 2] if loop.index == k %}{{ k }}{{ loop.index }}{% endfor %}{{ loop.index }}{% endfor %}
{% for a, (b, c) in [(1, 'xy')] %}{{ a }}{{ b }}{{ c }}{% endfor %}{% for k in {'p': 1} %}{{ k }}{% endfor %}{% for n in 1, 2: %}{{ n }}{% endfor %}
{% for a, b in [(1, 2, 3)] %}{% endfor %}
{% for node in tree recursive %}<{{ node.v }}@{{ loop.depth }}{{ loop(node.kids) }}{{ node.v }}>{% else %}-{% endfor %}
{% for node in tree if node.v != 4 recursive %}{% set v = node.v %}{{ loop(node.kids) | upper }}{{ v }}{% endfor %}
{% for n in [1] %}{{ loop([]) }}{% endfor %}
{% for n in [1, 2] %}{{ loop | length }}{{ loop['index'] }}{% endfor %}
{% for n in [1] %}{% set loop = 1 %}{% endfor %}
{% set g = [1, 2, 3] | select %}{{ g | first }}{{ 2 in g }}{{ g | list }}{{ g | list }}
{% set x = 0 %}{% for n in [1, 2] %}{{ x }}{% set x = x + n %}{{ x }}{% endfor %}{{ x }}{{ n }}
{% for n in [1, 2] %}{% if n == 1 %}{% set y = 5 %}{% endif %}[{{ y }}]{% endfor %}
{% for n in [1] %}[{{ given }}]{% endfor %}{% set given = 1 %}{{ given }}
{% if false %}{% set given = 1 %}{% endif %}{{ given }}{% set given = given ~ '!' %}{{ given }}
{% for n in [1] %}{% if false %}{% set given = 1 %}{% endif %}{{ given }}{% endfor %}
{% set a, b = 1, 2 %}{% set a, b = b, a %}{% set t = 1, %}{{ [a, b, t] }}
{% set ns = namespace() %}{% set ns.a, ns.b = 1, 2 %}{% set ns.c %}x{% endset %}{% set ns._d = 1 %}{{ ns }}{{ ns._d }}{{ ns['a'] }}
{% set d = {} %}{% set d.x = 1 %}
{% set true = 1 %}
{% set t | trim | upper %} a{% set inner = 1 %} {% endset %}[{{ t }}{{ inner }}]{% set n | length %}abc{% endset %}{{ n + 1 }}
{% filter upper | replace('A', given) %}a{{ messages[1].content }}{% endfilter %}
{% set x = 1 %}{% with x = 2, y = x %}{{ x }}{{ y }}{% set z = 3 %}{% endwith %}{{ x }}{{ y }}{{ z }}
{% generation %}{% set x = 1 %}{{ x }}{% endgeneration %}[{{ x }}]
{% macro m(a, b=a ~ '!', c=given) %}{{ [a, b, c] }}{% endmacro %}{{ m(1) }}{{ m(1, c=3) }}{{ m() }}{{ m(1, nothing) }}{{ m.name }}{{ m.arguments }}
{% macro m(a) %}{{ [a, varargs, kwargs] }}{% endmacro %}{{ m(1, 2, k=3) }}{{ m(*[1, 2], **{'z': 0}) }}
{% macro m(a) %}{% endmacro %}{{ m(1, 2) }}
{% macro m(a) %}{{ a }}{% endmacro %}{{ m(**{'a': 1}) }}{% set _ = m(1) %}{% if given %}{% set x = 1 %}{% endif %}{% for n in [1] %}{% set x = x + 1 %}{{ x }}{% endfor %}
{% macro m(a) %}{% endmacro %}{{ m(b=2) }}
{% macro m(a) %}{% endmacro %}{{ m(1, a=2) }}
{% macro m(a=1, b) %}{% endmacro %}
{% macro m() %}{{ late }}{{ other() }}{% set late = 0 %}{% endmacro %}{% macro other() %}o{% endmacro %}{% set late = 1 %}{{ m() }}{% set late = 2 %}{{ m() }}{{ late }}
{{ m() }}{% macro m() %}{% endmacro %}
{% macro m() %}[{{ n }}]{% endmacro %}{% for n in [1] %}{{ m() }}{% macro inner() %}{{ n }}{{ loop.index }}{% endmacro %}{{ inner() }}{% endfor %}
{% macro f(n) %}{{ 1 if n < 2 else n * f(n - 1) | int }}{% endmacro %}{{ f(25) }}{{ f(1) is string }}{{ f(1) + '<' }}
{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}
{% macro box(t) %}<{{ t }}>{{ caller(1) }}{{ caller(2, k=3) }}{% endmacro %}{% call(n, k=0) box('b') %}{{ n }}{{ k }}{{ given }}{% endcall %}
{% macro m() %}{{ caller is defined }}{% endmacro %}{{ m() }}{% call m() %}{% endcall %}
{% macro m() %}{% endmacro %}{% call m() %}{% endcall %}
{% set c = cycler('a', 'b') %}{% set j = joiner('|') %}{% for n in range(3) %}{{ j() }}{{ c.next() }}{{ c.current }}{% endfor %}{{ c.reset() }}{{ c.current }}
{% set range = 3 %}{{ range }}{% set größe = 1 %}{{ größe }}{% print 1 %}
{% if false %}{{ 1 | nope }}{% endif %}ok
{% if false %}{% for n in [] %}{{ 1 | nope }}{% endfor %}{% endif %}
{% raw %}{{ x }}{% if %}{% endraw %} {%- raw -%} a {%- endraw -%} b
{% break %}
{% if 1 %}
{% endif %}
{% for n in [] %}{% endif %}
{% include 'other' %}
{% do [].append(1) %}
{# open
{{ 1
`);

/** Every operator, filter and test meets every kind of value: most pairs must fail, and the rest have a rule. */
const VALUES = ["nothing", "a.n", "a.t", "0", "-3", "a.b", "2.5", "a.big", "''", "s", "'12'", "[]", "a.l", "(2, 1)"];
VALUES.push("{}", "tools[0]", "tools[0].keys()", "range(2)", "([2, 1] | select)", "('<' | safe)");

const words = (text: string) => text.trim().split(/\s+/);
const FILTERS = words(`abs capitalize center(9) count default(1,true) dictsort e first float indent int join(',') last
  length list lower max min round sort sum title tojson trim truncate(3,leeway=0) upper urlencode wordcount items|list
  unique|list select|list map('string')|list batch(2)|list reverse|list replace(1,2) filesizeformat wordwrap(5)`);
const TESTS = words(`boolean callable defined escaped even false float integer iterable lower mapping none number odd
  sequence string true undefined upper`);
const METHODS = words(
  "isalnum isalpha isascii isdecimal isdigit isidentifier islower isnumeric isprintable isspace istitle isupper",
);
const OPERATORS = words("+ - * / // % == < >= in and");
const isGenerator = (value: string) => value.includes("select");
// Sets are not supported.
const isSetOperation = (operands: string, operator: string) => operands.includes("keys") && /[-<>]/.test(operator);

const COMBINATIONS = [
  ...VALUES.flatMap((value) => [
    // A generator prints its address.
    ...FILTERS.filter((name) => !isGenerator(value) || !/^(ca|ce|de|e$|lo|ti|tri|up|wordc|rep)/.test(name)).map(
      (name) => `[${value} | ${name}]`,
    ),
    ...TESTS.filter((name) => !isGenerator(value) || !/lower|upper/.test(name)).map((name) => `${value} is ${name}`),
    ...VALUES.filter((other) => !isGenerator(other)).flatMap((other) =>
      OPERATORS.filter((operator) => !isSetOperation(value + other, operator)).map(
        (operator) => `[(${value}) ${operator} (${other})]`,
      ),
    ),
  ]),
  ...METHODS.flatMap((name) =>
    ["", "a1", "Ab Cd", "AB", "é", "12", "²", "½", " \\x1c", "_x"].map((text) => `'${text}'.${name}()`),
  ),
];

const GAPS = ["", " ", "\n", "a \t", "\n  ", " \r\n\n\u00a0"];
const TAGS = [
  "{% set x = 1 %}",
  "{%- set x = 1 -%}",
  "{%+ set x = 1 +%}",
  "{{ 1 }}",
  "{{- 1 -}}",
  "{# c #}",
  "{#- c -#}",
];
TAGS.push("{#+ c +#}", "{% raw %}\n r\n {% endraw %}", "{{ ' \n {% a %}\n' }}");
const WHITESPACE = TAGS.flatMap((tag) =>
  GAPS.flatMap((before) => GAPS.map((after) => `${before}${tag}${after}{# next #}${before}${tag}${after}`)),
);

export const SNIPPETS = {
  expressions: EXPRESSIONS.map(print),
  statements: STATEMENTS,
  "operators, filters and tests on every kind of value": COMBINATIONS.map(print),
  "whitespace around tags": WHITESPACE,
};
