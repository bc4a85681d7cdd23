/** The settings of a Jinja environment that change how a template is read, under Jinja's names. */
export const DEFAULT_SYNTAX = {
  block_start_string: '{%',
  block_end_string: '%}',
  variable_start_string: '{{',
  variable_end_string: '}}',
  comment_start_string: '{#',
  comment_end_string: '#}',
  /** The prefix is empty when there are no line statements. */
  line_statement_prefix: '',
  line_comment_prefix: '',
  trim_blocks: false,
  lstrip_blocks: false,
  newline_sequence: '\n',
  keep_trailing_newline: false,
};

export type SyntaxOptions = Readonly<typeof DEFAULT_SYNTAX>;
