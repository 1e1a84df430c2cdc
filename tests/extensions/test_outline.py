import textwrap

import pytest

from support.bundled import load

definitions = load("outline", "outline_languages").definitions

# A line that ends in @ is a definition.
SAMPLES = {
    ".py": '''
        class Broken(:@
            """
            def not_this(): ...
            """
            async def method(self):@
    ''',
    ".ts": """
        /* function notThis() {} */
        export default async function main(argv: string[]) {@
          if (argv.length) {
            describe("x", () => {
            const sum = (a + b) * 2;
        export interface Shape {@
        type Id = string;@
        export const area = async (s: Shape): Promise<number> => {@
        class Box<T> {@
          constructor(private item: T) {@
          static async open(path: string): Promise<void> {@
        const text = `
        class NotThis {`;
    """,
    ".go": """
        type Server struct {@
        func (s *Server) Run(ctx context.Context) error {@
            defer func() {
        // func notThis()
    """,
    ".rs": """
        pub(crate) struct Reader<'a> {@
        impl<'a> Iterator for Reader<'a> {@
            pub async unsafe fn next(&mut self) -> Option<&'a str> {@
                let fn_name = "fn not_this()";
        extern "C" fn callback() {@
    """,
    ".java": """
        public final class Cache<K, V> {@
            private final Map<K, V> items = new HashMap<>();
            public Cache(int size) {@
            public static <T> List<T> load(String path) throws IOException {@
                return parse(path);
                } else if (ready) {
                for (String line : lines) {
    """,
    ".cpp": """
        struct point {@
        static const char *name(int id);@
        int Grid::size() const {@
            std::string text(3, 'x');
            struct point origin;
            while (more()) {
    """,
    ".rb": """
        module Shop@
          def self.total(items)@
            # def not_this
    """,
    ".sh": """
        build() {@
          make all
        function clean {@
    """,
}


@pytest.mark.parametrize("suffix", SAMPLES)
def test_definitions_are_found_and_statements_comments_and_strings_are_not(suffix):
    lines = textwrap.dedent(SAMPLES[suffix]).split("\n")
    found = definitions("\n".join(line.removesuffix("@") for line in lines), suffix)
    assert [int(each.lines) for each in found] == [n for n, line in enumerate(lines, 1) if line.endswith("@")]


def test_python_has_whole_signatures_nesting_and_ranges():
    source = "class A(B):\n  async def f(\n    self, x: int = 1\n  ) -> str:\n    ...\nif x:\n  def g(): ..."
    assert definitions(source, ".py") == [
        (0, "1-5", "class A(B)"),
        (1, "2-5", "async def f(self, x: int=1) -> str"),
        (0, "7-7", "def g()"),
    ]
