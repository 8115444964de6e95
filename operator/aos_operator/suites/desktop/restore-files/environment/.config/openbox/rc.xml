<openbox_config xmlns="http://openbox.org/3.4/rc">
  <desktops><number>1</number></desktops>
  <applications>
    <application class="Gpicview" type="normal">
      <position force="yes"><x>0</x><y>0</y></position>
    </application>
    <application class="Xarchiver" type="normal">
      <position force="yes"><x>640</x><y>0</y></position>
      <size><width>638</width><height>690</height></size>
    </application>
  </applications>
</openbox_config>
